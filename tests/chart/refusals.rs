//! Wrong values stop the rendering, with a message that names them.

use serde_json::json;

use crate::render::try_render;

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn wrong_values_are_named() {
    let cases = [
        (json!({"dryrun": true}), "dryrun"),
        (json!({"image": {"tags": "1"}}), "tags"),
        (json!({"image": {"tag": 1.1}}), "tag"),
        (json!({"resources": {"request": {}}}), "request"),
        (json!({"minMemAvailable": "100MB"}), "minMemAvailable"),
        (json!({"minMemAvailable": -1}), "minMemAvailable"),
        (json!({"evictionHard": "memory.available<500MB"}), "evictionHard"),
        (json!({"evictionHard": "memory.available<0Mi"}), "evictionHard"),
        (json!({"evictionHard": "nodefs.available<110%"}), "evictionHard"),
        (json!({"evictionSoft": "memory<1Gi"}), "evictionSoft"),
        (json!({"evictionSoftGracePeriod": "memory.available=90"}), "evictionSoftGracePeriod"),
        (json!({"evictionMinimumReclaim": "nodefs.available<1Gi"}), "evictionMinimumReclaim"),
        (json!({"excludeSelector": "app in db"}), "excludeSelector"),
        (json!({"excludeSelector": ["app=db", ""]}), "excludeSelector"),
        (json!({"statelessSelector": "app in ci"}), "statelessSelector"),
        (json!({"dryRun": "false"}), "dryRun"),
        (json!({"taintTimeout": "10"}), "taintTimeout"),
        (json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}), "maxSurge"),
        (json!({"serviceAccount": {"create": false}}), "serviceAccount.name is required"),
        (json!({"taints": ["a=b:NoSchedule"]}), "is not KEY or KEY:EFFECT"),
        (json!({"taints": ["a\"]"]}), "is not KEY or KEY:EFFECT"),
        (json!({"waitFor": ["daemonset=cilium"]}), "daemonset=NAMESPACE/NAME"),
        (json!({"waitFor": ["daemonset=a/b:allways"]}), "daemonset=NAMESPACE/NAME[:always]"),
        (json!({"extraArgs": ["--taint=$(KEY)"]}), "is not KEY or KEY:EFFECT"),
        (json!({"extraArgs": ["--taint"]}), "--taint needs a value"),
        (json!({"extraArgs": ["--taint a"]}), "write --flag=value"),
        (json!({"extraArgs": ["--dry-run=yes"]}), "--dry-run=true"),
        (json!({"extraArgs": ["--listen=127.0.0.1:80"]}), "the value port"),
        (json!({"extraEnv": [{"name": "GRACECAP_TAINT", "value": "a"}]}), "the value taints"),
        (json!({"pressure": {"hostPaths": ["/"]}}), "runtime's socket"),
        (json!({"pressure": {"hostPaths": ["/var/run/"]}}), "runtime's socket"),
        (json!({"pressure": {"hostPaths": ["/run/k0s"]}}), "runtime's socket"),
        (json!({"prometheusRule": {"enabled": true, "disabledAlerts": ["Down"]}}), "GracecapDown"),
    ];
    for (values, expected) in cases {
        let error = try_render(&values, &[]).expect_err(&values.to_string()).to_string();
        let (_command, message) = error.split_once('\n').unwrap();
        assert!(message.contains(expected), "{values}: {message}");
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_image_must_be_given() {
    let error = try_render(&json!({}), &["--set=image.repository="]).unwrap_err();
    assert!(error.to_string().contains("image.repository is required"), "{error}");
}
