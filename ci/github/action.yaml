name: Volquake
description: Test a CSI driver under faults, on kind by default, and publish the report
inputs:
  command:
    description: "`run`, or `merge` for the reports of shards"
    default: run
  args:
    description: More arguments for that command. Quotes work as in a shell, and nothing is expanded
    default: ""
  provider:
    description: kind, sandbox, vm or existing
    default: kind
  shard:
    description: K/N. A shard's verdicts do not fail its job, since the merge judges them
    default: ""
  archive:
    description: A release archive that ci/release made. With none, Volquake is built from this action's checkout
    default: ""
  report-dir:
    description: Where the report goes
    default: volquake-report
  artifact:
    description: The name of the uploaded report. A shard's number is added to it
    default: volquake-report
outputs:
  exit-code:
    description: 0 nothing failed, 1 a scenario failed, 2 wrong usage or input, 3 inconclusive
    value: ${{ steps.volquake.outputs.exit-code }}
runs:
  using: composite
  steps:
    - id: volquake
      shell: bash
      # Inputs go by the environment, so that none becomes part of a script.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PROVIDER: ${{ inputs.provider }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
      run: '"$GITHUB_ACTION_PATH/run"'
    - if: ${{ always() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}${{ steps.volquake.outputs.suffix }}
        path: ${{ inputs.report-dir }}
