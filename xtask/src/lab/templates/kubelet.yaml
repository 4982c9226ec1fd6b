apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
featureGates: {@GATES@}
cgroupDriver: @DRIVER@
staticPodPath: /etc/kubernetes/manifests
nodeStatusUpdateFrequency: 3s
volumeStatsAggPeriod: 5s
makeIPTablesUtilChains: false
# There is no registry to pull an image from again.
imageGCHighThresholdPercent: 100
imageMinimumGCAge: 24h
evictionHard: {memory.available: 100Mi, nodefs.available: 5%}
evictionSoft: {memory.available: 500Mi, nodefs.available: 25%}
evictionSoftGracePeriod: {memory.available: 10s, nodefs.available: 60s}
evictionMaxPodGracePeriod: 5
evictionPressureTransitionPeriod: 1s
