apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}}
authorization: {mode: Webhook}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# Fail rather than change a setting of the machine.
protectKernelDefaults: true
# These two work without CAP_SYS_RESOURCE.
oomScoreAdj: 0
maxOpenFiles: 4096
volumePluginDir: /var/lib/kubelet/volume-plugins
staticPodPath: /var/lib/static-pods
resolvConf: ""
# The disk is the machine's, and the images cannot be pulled again.
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
# By default a renewed Secret takes about a minute to reach a pod.
syncFrequency: 3s
