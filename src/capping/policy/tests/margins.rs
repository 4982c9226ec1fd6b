//! The rate, and how far ahead of a hard threshold the agent acts.

use super::*;

fn scene(signal: Signal, act_ahead: bool) -> Scene {
    let mut scene = Scene::new(Rules { act_ahead, ..rules(&[threshold(signal, 400, 0)]) });
    scene.add(healthy("bystander", 20));
    scene.add_modest("drain", 100);
    scene.set(signal, 1000);
    scene
}

#[test]
fn the_margin_is_the_fall_in_the_time_that_a_kill_needs() {
    // The MiB per second, and the MiB above the threshold at which the drain is ended.
    for (signal, rate, margin) in [
        (Signal::AllocatableMemory, 10.0, 2..4),
        (Signal::AllocatableMemory, 200.0, 50..61),
        (Signal::AllocatableMemory, 2000.0, 200..601),
        (DISK, 20.0, 37..41),
    ] {
        let mut scene = scene(signal, true);
        assert_eq!(capped(scene.grow(signal, &[("drain", rate)], 90.0)), "drain protect");
        let above = scene.available(signal) - 400;
        assert!(margin.contains(&above), "{signal} at {rate} MiB/s: {above} MiB");
    }
}

#[test]
fn in_real_time_a_kill_for_memory_needs_far_less() {
    let mut scene = scene(Signal::Memory, true);
    scene.policy.rules.is_real_time = true;
    let is_ended = |_: &u32| !scene.take(Signal::Memory, "drain", 10.0).run(0.01).is_empty();
    assert!((0..100).find(is_ended).is_some());
    assert!((420..=440).contains(&scene.available(Signal::Memory)), "at 1,000 MiB/s");
}

#[test]
fn the_margin_is_the_drains_own_and_no_part_of_it_is_anothers() {
    for (signal, own, others) in [(Signal::Memory, 10.0, 200.0), (DISK, 4.0, 100.0)] {
        let mut scene = scene(signal, true);
        // The bystander's earlier peak leaves the drain as the only one that has grown.
        scene.take(signal, "bystander", 500.0).run(5.0);
        scene.take(signal, "bystander", -500.0).run(1.0);
        assert_eq!(scene.grow(signal, &[("drain", own)], 8.0), NOTHING);
        let time = (scene.available(signal) - 415) as f64 / (own + others);
        assert_eq!(scene.grow(signal, &[("drain", own), ("bystander", others)], time), NOTHING);
        assert_eq!(capped(scene.grow(signal, &[("drain", own)], 4.0)), "drain protect");
        assert!(scene.available(signal) >= 400, "{signal}");
    }
}

#[test]
fn a_burst_that_is_over_earns_no_margin() {
    let mut scene = scene(Signal::Memory, true);
    scene.run(5.0);
    assert_eq!(scene.take(Signal::Memory, "drain", 290.0).run(0.05), NOTHING);
    assert_eq!(scene.take(Signal::Memory, "bystander", 200.0).run(30.0), NOTHING);
}

#[test]
fn on_xfs_a_drain_is_ended_just_before_the_step_that_would_pass_the_threshold() {
    // The MiB above the threshold at the start, and the MiB that are written by the end.
    for (room, expected) in [(290, 230..240), (480, 230..240), (560, 485..495)] {
        let mut scene = scene(DISK, true);
        scene.set(DISK, 400 + room).run(1.0);
        let mut allocated = 0;
        let is_ended = |written: &u64| {
            let next = (written + 1).next_power_of_two();
            // A daemon's small, steady growth must not take the blame.
            scene.take(DISK, "drain", (next - allocated) as f64).take(DISK, "", 0.02);
            allocated = next;
            let (bytes, unused) = (allocated * MI, allocated - written);
            let next_step = Some(NextStep { bytes, due_in: seconds(unused as f64 / 10.0) });
            let reading = scene.readings.get(DISK).unwrap();
            scene
                .readings
                .set(DISK, Some(Reading { preallocated: unused * MI, next_step, ..reading }));
            scene.pod("drain").next_steps = [(DISK.resource(), bytes)].into();
            !scene.run(0.1).is_empty()
        };
        let written = (0..1000).find(is_ended).unwrap();
        assert!(expected.contains(&written), "with {room} MiB of room: {written} MiB");
    }
}

#[test]
fn without_acting_ahead_the_threshold_must_be_met() {
    for signal in [Signal::Memory, DISK] {
        let mut scene = scene(signal, false);
        assert_eq!(capped(scene.grow(signal, &[("drain", 10.0)], 90.0)), "drain protect");
        assert_eq!(scene.available(signal), 399);
    }
}

#[test]
fn a_steady_node_just_above_its_threshold_ends_nobody() {
    for signal in [Signal::Memory, DISK] {
        assert_eq!(scene(signal, true).set(signal, 401).run(300.0), NOTHING);
    }
}

#[test]
fn the_agents_own_threshold_has_a_margin_only_against_the_oom_killer() {
    for (rate, available) in [(200.0, 390..400), (1800.0, 450..541)] {
        let mut scene = scene(Signal::MemAvailable, true);
        assert_eq!(
            capped(scene.set(Signal::MemAvailable, 3000).grow(
                Signal::MemAvailable,
                &[("drain", rate)],
                90.0
            )),
            "drain protect"
        );
        assert!(available.contains(&scene.available(Signal::MemAvailable)), "at {rate} MiB/s");
    }
}

#[test]
fn one_jump_on_disk_is_no_trend() {
    let mut scene = scene(DISK, true);
    scene.grow(DISK, &[], 10.0);
    assert_eq!(scene.take(DISK, "drain", 570.0).grow(DISK, &[], 30.0), NOTHING);
}

#[test]
fn a_jump_that_is_read_while_it_is_under_way_is_no_trend() {
    // The MiB of each part, and the seconds from one reading to the next.
    for (parts, apart) in
        [(&[285.0; 2][..], 0.1), (&[20.0, 400.0, 150.0], 0.4), (&[285.0; 2], 1.05)]
    {
        let mut scene = scene(DISK, true);
        scene.grow(DISK, &[], 10.0);
        for &part in parts {
            assert_eq!(scene.take(DISK, "drain", part).grow(DISK, &[], apart), NOTHING);
        }
        assert_eq!(scene.grow(DISK, &[], 30.0), NOTHING, "{parts:?}");
    }
}

#[test]
fn a_fall_on_disk_that_goes_on_is_a_trend_before_the_threshold() {
    for (rate, step) in [(300.0, 15.0), (100.0, 100.0), (50.0, 150.0)] {
        let mut scene = scene(DISK, true);
        scene.set(DISK, 1010).grow(DISK, &[], 10.0);
        let is_ended = |_: &u32| !scene.take(DISK, "drain", step).run(step / rate).is_empty();
        assert!((0..100).find(is_ended).is_some());
        assert!(scene.available(DISK) > 400, "{rate} MiB/s in steps of {step}");
    }
}

#[test]
fn the_reclaim_wait_applies_unless_drains_are_writing() {
    let mut scene = scene(DISK, true);
    scene.pod("drain").storage_request = 0;
    assert_eq!(scene.grow(DISK, &[("daemon", 100.0)], 7.0), NOTHING);
    assert_eq!(scene.run(30.0)[0], "26 drain unblock until 26");
}

#[test]
fn steps_read_as_their_mean_and_a_moments_drift_forecasts_nothing() {
    let mut stepping = scene(Signal::Memory, true);
    for _ in 0..6 {
        stepping.take(Signal::Memory, "drain", 40.0).run(4.0);
    }
    let rate = stepping.policy.fall_per_second(Signal::Memory) / MI as f64;
    assert!((8.0..=12.0).contains(&rate), "{rate}");

    let mut idle = scene(Signal::Memory, true);
    idle.run(30.0);
    idle.take(Signal::Memory, "daemon", 20.0).run(0.1);
    assert_eq!(idle.policy.nearest().unwrap().time_to_go(), None);
}
