//go:build helm

package kubernetes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const everything = `
auth: {existingSecret: login}
cluster: {existingSecret: shared, antiAffinity: preferred}
configuration: heartbeat = 30
definitions: {existingSecret: declared}
tls: {existingSecret: certificate, only: true}
persistence: {storageClass: fast}
service: {type: LoadBalancer, annotations: {a: b}}
metrics: {podMonitor: {enabled: true, labels: {release: prometheus}}}
backup: {enabled: true, existingClaim: nfs}
image: {pullSecrets: [{name: registry}]}
podAnnotations: {a: b}
podLabels: {a: b}
nodeSelector: {a: b}
tolerations: [{operator: Exists}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
priorityClassName: high
extraEnv: [{name: A, value: b}]
extraVolumes: [{name: more, emptyDir: {}}]
extraVolumeMounts: [{name: more, mountPath: /more}]
`

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", "replicas: 1", "rescue: true", everything} {
		out, err := helm(t, values, "lint", "--strict")
		require.NoError(t, err, "%s", out)
	}
}

func TestMistakenValuesAreRefused(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicas: 2":       "replicas",
		"replicaCount: 3":   "replicaCount",
		"backup: {keep: 0}": "keep",
		"tls: {only: true}": "needs tls.existingSecret",
		"definitions: {json: '{}', existingSecret: s}":         "not both",
		"{definitions: {json: '{}'}, backup: {enabled: true}}": "login of an administrator",
	} {
		out, err := helm(t, values, "template", "orders")
		require.Error(t, err, values)
		assert.Contains(t, string(out), want)
	}
}

func TestSelectorsFindTheBrokersAndNotTheBackups(t *testing.T) {
	t.Parallel()
	m := render(t, everything)
	broker, backup := m.find("StatefulSet", name).Spec.Template, m.find("CronJob", name+"-backup").Spec.JobTemplate.Spec.Template
	for _, kind := range []string{"StatefulSet", "Service", "PodDisruptionBudget", "PodMonitor"} {
		assert.True(t, m.find(kind, name).Spec.Selector.selects(broker), kind)
		assert.False(t, m.find(kind, name).Spec.Selector.selects(backup), kind)
	}
	assert.Equal(t, 1, m.find("PodDisruptionBudget", name).Spec.MaxUnavailable)
	assert.Nil(t, render(t, "replicas: 1").find("PodDisruptionBudget", name))
}

// Tools that render without a cluster get new random values each time, unless they bring their own Secrets.
func TestOwnSecretsMakeTheRenderingRepeatable(t *testing.T) {
	t.Parallel()
	first := render(t, everything)
	assert.Equal(t, first, render(t, everything))
}
