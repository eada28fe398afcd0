// Package cluster installs the image on three real kubelets. Run it as root with "make e2e-cluster".
//
// The test process starts itself again as PID 1 of new PID, mount and network namespaces, so the kernel removes
// every process, mount and interface when that one ends, however it ends. The outer process then removes the
// cgroups and the files. Nothing links the cluster's network to the host's.
package cluster
