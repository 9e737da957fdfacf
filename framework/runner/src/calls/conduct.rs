//! Seeing one call through: recording it, and doing to it what a trap says.

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use volquake_agent::proxy::{Command, Summary};
use volquake_history::{Call, Code, Event, Fault, FaultKind, Reply};
use volquake_scenario::Action;

use super::{Audience, Line};

pub(super) struct Answer {
    pub attempt: usize,
    pub code: Code,
    pub message: String,
    pub created: Option<String>,
}

pub(super) struct Conductor {
    line: Line,
    number: u64,
    summary: Summary,
    node: Option<String>,
    audience: Option<Audience>,
    answers: mpsc::UnboundedReceiver<Answer>,
    /// For each attempt that has no reply yet, its id in the history.
    attempts: Vec<Option<usize>>,
}

impl Conductor {
    pub(super) fn new(
        line: Line,
        number: u64,
        summary: Summary,
        node: Option<String>,
        audience: Option<Audience>,
        answers: mpsc::UnboundedReceiver<Answer>,
    ) -> Self {
        Conductor { line, number, summary, node, audience, answers, attempts: Vec::new() }
    }

    pub(super) async fn run(mut self) {
        let ending = self.conduct().await;
        let code = if let Some(Command::Refuse(code)) = ending { code } else { Code::Cancelled };
        for call in std::mem::take(&mut self.attempts).into_iter().flatten() {
            self.record(Event::Reply(Reply { call, code, message: String::new(), created: None, injected: true }));
        }
        ending.into_iter().for_each(|command| self.send(command));
    }

    /// The answer for the caller, or nothing if it has hung up.
    async fn conduct(&mut self) -> Option<Command> {
        let caught = match &self.audience {
            Some(Audience { recorder, traps }) => traps.catch(&self.summary, recorder).await,
            None => None,
        };
        let Some((action, released)) = caught else { return self.pass().await.map(deliver) };
        if !matches!(action, Action::HoldReply | Action::DropReply | Action::KillPlugin) {
            self.record(Event::Trapped(self.summary.method));
        }
        match action {
            Action::Hold => self.unless_closed(released.cancelled()).await?,
            Action::Delay(delay) => self.unless_closed(tokio::time::sleep(delay)).await?,
            Action::Repeat => drop(self.pass().await?),
            Action::Fail(code) => {
                self.note_attempt();
                return Some(Command::Refuse(code));
            }
            Action::Overlap => {
                self.attempt();
                let (first, second) = (self.pass().await?, self.answer().await?);
                // The caller would have retried the one that was told to wait.
                return Some(deliver(if first.1 == Code::Ok { first } else { second }));
            }
            Action::TimeOut(limit) => {
                let answered = tokio::time::timeout(limit, self.pass()).await;
                return answered.map_or(Some(Command::Refuse(Code::DeadlineExceeded)), |answer| answer.map(deliver));
            }
            Action::HoldReply | Action::DropReply | Action::KillPlugin => {
                return self.after_work(action, released).await;
            }
        }
        self.pass().await.map(deliver)
    }

    /// These actions are about work that the driver has done, so a call that fails does not use the trap up.
    async fn after_work(&mut self, action: Action, released: CancellationToken) -> Option<Command> {
        let answer = self.pass().await;
        let Some(done @ (_, Code::Ok)) = answer else {
            self.audience.as_ref()?.traps.refund(self.summary.method);
            return answer.map(deliver);
        };
        if action == Action::KillPlugin {
            let fault = Fault { kind: FaultKind::KillPlugin, target: self.line.pod.name.clone() };
            [Event::Fault(fault.clone()), Event::Healed(fault)].into_iter().for_each(|event| self.record(event));
            self.line.kill_plugin();
        }
        self.record(Event::Trapped(self.summary.method));
        match action {
            Action::HoldReply => self.unless_closed(released.cancelled()).await.map(|()| deliver(done)),
            Action::KillPlugin => Some(Command::Refuse(Code::Unavailable)),
            _ => Some(Command::Refuse(Code::DeadlineExceeded)),
        }
    }

    fn send(&self, command: Command) {
        let _ = self.line.commands.send((self.number, command));
    }

    fn record(&self, event: Event) {
        self.audience.as_ref().map(|audience| audience.recorder.record(event));
    }

    fn note_attempt(&mut self) {
        let Summary { method, subject, path, staged, digest, .. } = self.summary.clone();
        let call = |id| Event::Call(Call { id, method, subject, node: self.node.clone(), path, staged, digest });
        let recorded = self
            .audience
            .as_ref()
            .map(|audience| audience.recorder.record_with(|facts| (call(facts.calls.len()), facts.calls.len())));
        self.attempts.push(recorded.map(|(_, id)| id));
    }

    fn attempt(&mut self) {
        self.note_attempt();
        self.send(Command::Attempt);
    }

    /// The next attempt that the driver answers, and its code.
    async fn answer(&mut self) -> Option<(usize, Code)> {
        let Answer { attempt, code, message, created } = self.answers.recv().await?;
        if let Some(call) = self.attempts.get_mut(attempt).and_then(Option::take) {
            self.record(Event::Reply(Reply { call, code, message, created, injected: false }));
        }
        Some((attempt, code))
    }

    async fn pass(&mut self) -> Option<(usize, Code)> {
        self.attempt();
        self.answer().await
    }

    /// Call it only with no attempt open.
    async fn unless_closed(&mut self, wait: impl Future<Output = ()>) -> Option<()> {
        tokio::select! {
            () = wait => Some(()),
            _ = self.answers.recv() => None,
        }
    }
}

fn deliver((attempt, _): (usize, Code)) -> Command {
    Command::Deliver(attempt)
}
