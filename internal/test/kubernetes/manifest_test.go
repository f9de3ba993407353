//go:build helm

package kubernetes_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const (
	chart     = "../../../deploy/helm/stowmq"
	namespace = "shop"
	// name is that of the StatefulSet and of the clients' Service, in the release "orders".
	name   = "orders-stowmq"
	domain = namespace + ".svc.cluster.local"
)

// object has the fields of any kind that the tests read.
type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		Replicas             int
		ServiceName          string `yaml:"serviceName"`
		PodManagementPolicy  string `yaml:"podManagementPolicy"`
		Template             podTemplate
		VolumeClaimTemplates []object `yaml:"volumeClaimTemplates"`
		JobTemplate          *object  `yaml:"jobTemplate"`

		Selector                 selector
		ClusterIP                string `yaml:"clusterIP"`
		PublishNotReadyAddresses bool   `yaml:"publishNotReadyAddresses"`
		Ports                    []struct {
			Port       int
			TargetPort string `yaml:"targetPort"`
		}
		MaxUnavailable      int                           `yaml:"maxUnavailable"`
		PodMetricsEndpoints []struct{ Port, Path string } `yaml:"podMetricsEndpoints"`
	}
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

// selector is a Service's labels, or another kind's matchLabels.
type selector struct {
	MatchLabels map[string]string `yaml:"matchLabels"`
	Labels      map[string]string `yaml:",inline"`
}

func (s selector) selects(t podTemplate) bool {
	for _, wanted := range []map[string]string{s.MatchLabels, s.Labels} {
		for key, value := range wanted {
			if t.Metadata.Labels[key] != value {
				return false
			}
		}
	}
	return len(s.MatchLabels)+len(s.Labels) > 0
}

type podTemplate struct {
	Metadata metadata
	Spec     struct {
		GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
		Containers   []container
		Volumes      []volume
	}
}

type volume struct {
	Name   string
	Secret *struct {
		SecretName string `yaml:"secretName"`
		Items      []struct{ Key, Path string }
	}
	Claim *struct {
		ClaimName string `yaml:"claimName"`
	} `yaml:"persistentVolumeClaim"`
}

type container struct {
	Command, Args []string
	Env           []variable
	Ports         []struct {
		Name          string
		ContainerPort int `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Exec struct{ Command []string } } `yaml:"preStop"`
	}
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type variable struct {
	Name, Value string
	ValueFrom   struct {
		FieldRef *struct {
			FieldPath string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
		SecretKeyRef *struct{ Name, Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// manifest is what a release has installed.
type manifest []object

// helm runs a command on the chart with values in YAML, and returns all its output.
func helm(t *testing.T, values string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.Context(), "helm", append(args, chart, "--namespace", namespace, "--values", "-")...)
	cmd.Stdin = bytes.NewBufferString(values)
	return cmd.CombinedOutput()
}

func render(t *testing.T, values string) (m manifest) {
	t.Helper()
	out, err := helm(t, values, "template", "orders")
	require.NoError(t, err, "%s", out)
	for documents := yaml.NewDecoder(bytes.NewReader(out)); ; {
		var o object
		err := documents.Decode(&o)
		if errors.Is(err, io.EOF) {
			return m
		}
		require.NoError(t, err)
		m = append(m, o)
	}
}

// find returns nil if there is no such object.
func (m manifest) find(kind, name string) *object {
	if i := slices.IndexFunc(m, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name }); i >= 0 {
		return &m[i]
	}
	return nil
}
