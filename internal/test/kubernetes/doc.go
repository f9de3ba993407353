// Package kubernetes tests the Helm chart without a Kubernetes. Its tests render the chart and
// play the kubelet: each pod is a real process with the rendered command, environment, files,
// probes and hook. Only paths and addresses are replaced, by temporary directories and loopback.
//
// They need helm, and the build tag of that name. `make test-helm` runs them.
package kubernetes
