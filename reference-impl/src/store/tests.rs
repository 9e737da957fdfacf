//! The store, over a real connection.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
};

use proptest::{prelude::*, test_runner::RngSeed};

use super::{server::Store, *};

/// The administrator's client, and a node's.
fn start(folder: &Path) -> (Client, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = |secret: &str| Client { address: listener.local_addr().unwrap().to_string(), secret: secret.into() };
    let (admin, node) = (client("admin"), client("node"));
    let store = Store::open(folder.into(), "admin".into(), "node".into()).unwrap();
    std::thread::spawn(move || store.serve(listener));
    for name in ["a", "b"] {
        node.call::<bool>(Request::Register(name.into())).unwrap();
    }
    (admin, node)
}

fn create(admin: &Client, name: &str, source: Option<Source>, leased: bool) -> String {
    admin.call::<Volume>(Request::Create { name: name.into(), bytes: 1 << 20, source, leased }).unwrap().id
}

fn attach(admin: &Client, node: &Client, volume: &str, name: &str) -> Result<Disk, Error> {
    let generation = admin.call(Request::Attach { volume: volume.into(), node: name.into(), shared: false })?;
    Ok(Disk::new(node.clone(), Attachment { volume: volume.into(), node: name.into(), generation }))
}

fn write(disk: &mut Disk, offset: u64, data: &[u8; 4]) -> Result<(), Error> {
    disk.request(Io { op: Op::Write, offset, length: 4 }, data, &mut [])
}

fn read(disk: &mut Disk, offset: u64) -> [u8; 4] {
    let mut data = [1; 4];
    disk.request(Io { op: Op::Read, offset, length: 4 }, &[], &mut data).unwrap();
    data
}

#[test]
fn a_detach_fences_an_open_connection_for_good() {
    let folder = tempfile::tempdir().unwrap();
    let (admin, node) = start(folder.path());
    let volume = create(&admin, "v", None, false);
    let mut old = attach(&admin, &node, &volume, "a").unwrap();
    write(&mut old, 0, b"kept").unwrap();
    assert_eq!(attach(&admin, &node, &volume, "b").err(), Some(Error::InUse("a".into())));
    assert_eq!(admin.call::<()>(Request::Delete(volume.clone())), Err(Error::InUse("a".into())));

    admin.call::<()>(Request::Detach { volume: volume.clone(), node: Some("a".into()) }).unwrap();
    let mut new = attach(&admin, &node, &volume, "a").unwrap();
    assert_eq!(write(&mut old, 0, b"late"), Err(Error::Fenced));
    assert_eq!((read(&mut new, 0), read(&mut new, 8)), (*b"kept", [0; 4]));
    assert!(write(&mut new, u64::MAX - 1, b"past").is_err() && write(&mut new, (1 << 20) - 2, b"past").is_err());
}

#[test]
fn a_nodes_secret_cannot_attach_and_a_lease_is_exclusive() {
    let folder = tempfile::tempdir().unwrap();
    let (admin, node) = start(folder.path());
    let (plain, leased) = (create(&admin, "plain", None, false), create(&admin, "leased", None, true));
    let lease = |client: &Client, volume: &str, name: &str| {
        client.call::<u64>(Request::Lease { volume: volume.into(), node: name.into(), shared: false })
    };
    assert_eq!(attach(&node, &node, &plain, "a").err(), Some(Error::Denied));
    assert_eq!(lease(&node, &plain, "a"), Err(Error::Denied));
    assert_eq!(lease(&Client { secret: "guess".into(), ..node.clone() }, &leased, "a"), Err(Error::Denied));
    assert_eq!(lease(&node, &leased, "a").unwrap(), lease(&node, &leased, "a").unwrap());
    assert_eq!(lease(&node, &leased, "b"), Err(Error::InUse("a".into())));
}

#[test]
fn volumes_and_snapshots_outlive_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let (admin, node) = start(folder.path());
    let volume = create(&admin, "v", None, false);
    let mut disk = attach(&admin, &node, &volume, "a").unwrap();
    write(&mut disk, 500_000, b"then").unwrap();
    let snapshot: Snapshot = admin.call(Request::Snapshot { name: "s".into(), volume: volume.clone() }).unwrap();
    write(&mut disk, 500_000, b"now!").unwrap();

    let (admin, node) = start(folder.path());
    let restored = create(&admin, "r", Some(Source::Snapshot(snapshot.id)), false);
    assert_eq!(create(&admin, "v", None, false), volume);
    assert_eq!(
        [volume, restored].map(|id| read(&mut attach(&admin, &node, &id, "a").unwrap(), 500_000)),
        [*b"now!", *b"then"]
    );
}

#[test]
fn no_bytes_from_a_client_reach_another_volume_or_stop_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let (admin, node) = start(folder.path());
    let (target, neighbour) = (create(&admin, "t", None, false), create(&admin, "n", None, false));
    let generation = admin.call(Request::Attach { volume: target.clone(), node: "a".into(), shared: false }).unwrap();
    let request = Request::Open(Attachment { volume: target, node: "a".into(), generation });
    let hello = serde_json::to_string(&Hello { secret: "node".into(), request }).unwrap() + "\n";
    write(&mut attach(&admin, &node, &neighbour, "a").unwrap(), 0, b"safe").unwrap();

    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() };
    proptest!(config, |(opened: bool, bytes in prop::collection::vec(prop_oneof![4 => Just(0), 2 => 0..6u8, 1 => any::<u8>()], 0..80))| {
        let mut stream = TcpStream::connect(&admin.address).unwrap();
        stream.write_all(&[if opened { hello.as_bytes() } else { &[] }, &bytes].concat()).unwrap();
        let _ = (stream.shutdown(Shutdown::Write), stream.read_to_end(&mut Vec::new()));
        prop_assert_eq!(read(&mut attach(&admin, &node, &neighbour, "a").unwrap(), 0), *b"safe");
    });
}
