use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::eviction::Amount;
use crate::kubelet::config::{Config, Origin};
use crate::kubelet::document;
use crate::kubelet::syntax::{self, Table};
use crate::syntax::{parse_duration, parse_quantity};

const UNITS: [(&str, u128); 13] = [
    ("", 1),
    ("k", 1000),
    ("M", 1000u128.pow(2)),
    ("G", 1000u128.pow(3)),
    ("T", 1000u128.pow(4)),
    ("P", 1000u128.pow(5)),
    ("E", 1000u128.pow(6)),
    ("Ki", 1 << 10),
    ("Mi", 1 << 20),
    ("Gi", 1 << 30),
    ("Ti", 1 << 40),
    ("Pi", 1 << 50),
    ("Ei", 1 << 60),
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quantity_is_exact_and_rounds_up(
        whole in prop_oneof![0..10u128, 0..10_000_000u128],
        millionths in 0..1_000_000u128,
        (suffix, factor) in prop::sample::select(&UNITS[..]),
    ) {
        let exact = ((whole * 1_000_000 + millionths) * factor).div_ceil(1_000_000);
        let expected = exact.min(i64::MAX as u128) as u64;
        prop_assert_eq!(parse_quantity(&format!("{whole}.{millionths:06}{suffix}")), Ok(expected));
    }

    #[test]
    fn an_exponent_moves_the_point(number in 0..1_000_000u64, places in 0..12u32) {
        let power = 10u64.pow(places);
        prop_assert_eq!(parse_quantity(&format!("{number}e{places}")), Ok(number * power));
        prop_assert_eq!(parse_quantity(&format!("{number}E-{places}")), Ok(number.div_ceil(power)));
    }

    #[test]
    fn a_quantity_with_a_b_or_a_sign_is_refused(
        number in 1..10_000u32,
        (suffix, _) in prop::sample::select(&UNITS[..]),
    ) {
        for text in [format!("{number}{suffix}B"), format!("-{number}{suffix}")] {
            prop_assert!(parse_quantity(&text).is_err(), "{}", text);
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_terms(h in 0..9999u64, m in 0..999u64, ms in 0..99_999u64) {
        let text = format!("{h}h{m}m{}.{:03}s", ms / 1000, ms % 1000);
        let expected = Duration::from_millis((h * 60 + m) * 60_000 + ms);
        prop_assert_eq!(parse_duration(&text), Ok(expected));
        let without_unit = format!("{text}1");
        prop_assert!(parse_duration(&without_unit).is_err());
    }

    #[test]
    fn a_duration_ends_where_gos_does(nanoseconds in any::<u64>()) {
        let expected = i64::try_from(nanoseconds).ok().map(|_| Duration::from_nanos(nanoseconds));
        prop_assert_eq!(parse_duration(&format!("{nanoseconds}ns")).ok(), expected);
    }

    #[test]
    fn a_percentage_is_that_share_of_capacity(hundredths in 1..10_000u64, capacity in 0..1u64 << 50) {
        let level = syntax::parse_level(&format!("{}.{:02}%", hundredths / 100, hundredths % 100));
        let exact = capacity * hundredths / 10_000;
        // Single precision, rounded twice.
        prop_assert!(level.unwrap().unwrap().of(capacity).abs_diff(exact) <= 1 + (exact >> 22));
    }

    #[test]
    fn a_list_survives_spaces(pairs in prop::collection::vec(("[a-z.]{1,9}", "[0-9%Mi]{1,5}"), 0..5)) {
        let items: Vec<_> = pairs.iter().map(|(name, level)| format!(" {name} < {level} ")).collect();
        prop_assert_eq!(Table::Hard.split(&items.join(",")), Ok(pairs));
    }

    #[test]
    fn any_text_gives_an_error_or_a_sound_value(text in "[-+0-9.eE%KMimnsuhµx<=, ]{0,24}|\\PC{0,12}") {
        prop_assert!(parse_quantity(&text).unwrap_or(0) <= i64::MAX as u64);
        prop_assert!(parse_duration(&text).unwrap_or_default().as_nanos() <= i64::MAX as u128);
        prop_assert!(syntax::parse_seconds(&text).is_err() || text.is_ascii());
        match syntax::parse_level(&text) {
            Ok(Some(Amount::Absolute(level))) => prop_assert!(level > 0),
            Ok(Some(Amount::Fraction(level))) => prop_assert!((0.0..=1.0).contains(&level)),
            Ok(None) => prop_assert!(text == "0%" || text == "100%"),
            Err(message) => prop_assert!(!message.is_empty()),
        }
    }

    #[test]
    fn a_damaged_file_gives_settings_or_one_line(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut bytes = b"kind: KubeletConfiguration\nevictionHard:\n  pid.available: &a \"5%\"\n\
                          evictionSoft: {memory.available: *a}\nenforceNodeAllocatable: [pods]\n".to_vec();
        for (position, byte) in damage {
            *position.get_mut(&mut bytes) = byte;
        }
        let message = match document::decode(&bytes) {
            Ok(document) => Config::default().merge(&document, &Origin::Configz).err().map(|e| e.to_string()),
            Err(error) => Some(error.to_string()),
        };
        prop_assert!(!message.as_ref().is_some_and(|m| m.contains(char::is_control)), "{:?}", message);
    }
}
