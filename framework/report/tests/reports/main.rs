//! Reports, from literal results and tiny histories. `page` needs Chromium and ChromeDriver on the PATH.

mod browser;
mod compare;
mod folder;
mod gate;
mod page;
mod shards;
#[path = "../../../history/tests/rules/story.rs"]
#[expect(dead_code, reason = "the tests of the rules use the rest")]
mod story;
mod support;
mod text;
mod waivers;
