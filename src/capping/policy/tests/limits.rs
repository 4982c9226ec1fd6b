//! Limit ends a pod only where its kubelet would evict it.

use super::*;

fn container(kind: ContainerKind, logs: u64, layer: u64) -> ContainerStorage {
    let (name, limit) = ("c".into(), Some(100));
    ContainerStorage { name, kind, is_running: true, logs, layer, layer_is_on_nodefs: true, limit }
}

fn passed(enforced: StorageLimits, volume: u64, container: ContainerStorage) -> String {
    let empty_dirs = vec![VolumeStorage { name: "v".into(), used: volume, limit: Some(950) }];
    let storage =
        Storage { limit: Some(1000), empty_dirs, config_maps: 0, containers: vec![container] };
    storage.overrun(enforced).map(|overrun| overrun.what).unwrap_or_default()
}

#[test]
fn each_limit_is_judged_as_the_kubelet_judges_it() {
    let passed = |volume, container| passed(StorageLimits::WithoutSidecars, volume, container);
    let regular = |logs, layer| container(ContainerKind::Regular, logs, layer);
    assert_eq!(passed(900, regular(50, 50)), "");
    assert_eq!(passed(951, regular(0, 0)), "emptyDir v");
    assert_eq!(passed(901, regular(50, 50)), "ephemeral storage");
    assert_eq!(passed(0, regular(50, 51)), "container c");
    assert_eq!(passed(0, ContainerStorage { layer_is_on_nodefs: false, ..regular(50, 51) }), "");
    assert_eq!(passed(900, ContainerStorage { is_running: false, ..regular(500, 0) }), "");
}

#[test]
fn a_preallocation_passes_a_limit_only_while_the_kubelet_is_needed() {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 100, 0)]));
    scene.add(healthy("leaker", 500));
    let drain = scene.add_modest("drain", 1);
    (drain.storage, drain.written) = (over_its_limit(), Some(Storage::default()));
    assert_eq!(scene.set(Signal::Memory, 500).run(60.0), NOTHING);
    assert_eq!(capped(scene.take(Signal::Memory, "leaker", 450.0).run(1.0)), "drain limit");
}

#[test]
fn a_containers_own_limit_counts_only_where_the_kubelet_enforces_it() {
    use ContainerKind::{Init, Regular, Sidecar};
    for (enforced, kinds) in [
        (StorageLimits::None, &[][..]),
        (StorageLimits::WithoutSidecars, &[Regular]),
        (StorageLimits::WithSidecars, &[Regular, Sidecar]),
    ] {
        for kind in [Regular, Sidecar, Init] {
            let is_ended = !passed(enforced, 0, container(kind, 0, 101)).is_empty();
            assert_eq!(is_ended, kinds.contains(&kind), "{kind:?} under {enforced:?}");
        }
    }
}
