//! Headless Chromium, by WebDriver.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    agent: ureq::Agent,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let mut command = Command::new("chromedriver");
        let mut driver = command.arg("--port=0").stdout(Stdio::piped()).spawn().expect("chromedriver is on the PATH");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();

        let profile = tempfile::tempdir().unwrap();
        let quiet =
            "--headless --disable-gpu --disable-quic --disable-background-networking --disable-component-update";
        // Chromium's sandbox refuses root.
        let as_root = (profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox");
        let own = format!("--user-data-dir={}", profile.path().display());
        let arguments = Vec::from_iter(quiet.split(' ').chain(as_root).chain([own.as_str()]));
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let mut browser =
            Browser { driver, agent, session: format!("http://127.0.0.1:{port}/session"), _profile: profile };
        let started =
            browser.post("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let mut response = self.agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        assert!(response.status().is_success(), "{answer}");
        answer["value"].take()
    }

    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// Returns once the page is painted.
    pub fn open(&self, page: &Path, width: u32) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.post("/url", json!({"url": format!("file://{}", page.display())}));
        self.eval("new Promise(painted => requestAnimationFrame(() => requestAnimationFrame(painted)))");
    }

    /// `all(selector)` is an array of elements, and `shown(selector)` of those that can be seen.
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!(
            "const all = selector => [...document.querySelectorAll(selector)];
            const shown = selector => all(selector).filter(element => element.checkVisibility());
            return {expression};"
        );
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = (self.agent.delete(&self.session).call(), self.driver.kill(), self.driver.wait());
    }
}
