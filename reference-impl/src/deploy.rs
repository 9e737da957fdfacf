//! What a vendor would hand over: manifests, a driver definition, and a way to start the backend.

use crate::{DRIVER_NAME, Defect, defect};

pub const STORE_PORT: u16 = 10_809;
/// The programs that the node plugin runs, each with the Debian package that has it.
pub const TOOLS: [(&str, &str); 5] = [
    ("mkfs.ext4", "e2fsprogs"),
    ("resize2fs", "e2fsprogs"),
    ("mkfs.xfs", "xfsprogs"),
    ("xfs_growfs", "xfsprogs"),
    ("xfs_repair", "xfsprogs"),
];

pub struct Deployment {
    /// With no attach step, a node takes a lease when it stages.
    pub attach: bool,
    pub defect: Option<Defect>,
    secret: String,
    node_secret: String,
}

impl Deployment {
    pub fn new(attach: bool, defect: Option<Defect>) -> Self {
        let [secret, node_secret] = rand::random::<[[u8; 16]; 2]>().map(hex::encode);
        Deployment { attach, defect, secret, node_secret }
    }

    fn defect_name(&self) -> String {
        self.defect.map(|defect| defect.to_string()).unwrap_or_default()
    }

    /// `${VOLQUAKE_BACKEND}` stays in them, for the store's address.
    pub fn manifests(&self, image: &str, kubelet_root: &str) -> String {
        let values = [
            ("${NAME}", DRIVER_NAME),
            ("${IMAGE}", image),
            ("${KUBELET}", kubelet_root),
            ("${ATTACH}", if self.attach { "true" } else { "false" }),
            ("${DEFECT}", &self.defect_name()),
            ("${SECRET}", &self.secret),
            ("${NODE_SECRET}", &self.node_secret),
        ];
        values
            .iter()
            .fold(include_str!("../deploy/manifests.yaml").to_owned(), |text, (name, value)| text.replace(name, value))
    }

    pub fn definition(&self) -> &'static str {
        include_str!("../deploy/definition.yaml")
    }

    /// The arguments of the `volquake` command that serves the store.
    pub fn store_arguments(&self) -> Vec<String> {
        format!("reference store --listen=0.0.0.0:{STORE_PORT} --folder=/var/lib/volquake-store")
            .split(' ')
            .map(String::from)
            .collect()
    }

    /// The arguments of the `volquake` command that is the storage controller.
    pub fn controller_arguments(&self) -> Vec<String> {
        vec!["reference".into(), "storage-controller".into()]
    }

    pub fn defect_variable(&self) -> (String, String) {
        (defect::VARIABLE.into(), self.defect_name())
    }

    /// For the store, and for the definition's commands.
    pub fn environment(&self) -> Vec<(String, String)> {
        vec![
            ("VOLQUAKE_STORE_SECRET".into(), self.secret.clone()),
            ("VOLQUAKE_NODE_SECRET".into(), self.node_secret.clone()),
            self.defect_variable(),
        ]
    }
}
