//go:build helm

package kubernetes_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

// kubelet runs the pods of one release. It belongs to the test's goroutine.
type kubelet struct {
	*require.Assertions
	t        *testing.T
	manifest manifest
	// secrets has the data of each Secret. As with Helm's lookup, a random value stays through an upgrade.
	secrets map[string]map[string]string
	// claims has a directory for each volume that is claimed.
	claims string
	pods   []*pod
}

// pod is one ordinal of the StatefulSet.
type pod struct {
	name string
	// addrs has the loopback address of each port that a container may declare.
	addrs map[int]string
	// The rest is of its latest start.
	*sandbox
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

var containerPorts = []int{5671, 5672, 15671, 15672, 15692, 25672}

func newKubelet(t *testing.T) *kubelet {
	k := &kubelet{Assertions: require.New(t), t: t, secrets: make(map[string]map[string]string), claims: t.TempDir()}
	for addrs := range slices.Chunk(proc.FixedAddrs(t, 3*len(containerPorts)), len(containerPorts)) {
		p := &pod{name: fmt.Sprint(name, "-", len(k.pods)), addrs: make(map[int]string)}
		for i, port := range containerPorts {
			p.addrs[port] = addrs[i]
		}
		k.pods = append(k.pods, p)
	}
	return k
}

// apply is helm upgrade --install. Pods take up the new template when they next start.
func (k *kubelet) apply(values string) {
	k.t.Helper()
	k.manifest = render(k.t, values)
	for _, o := range k.manifest {
		if o.Kind != "Secret" || k.secrets[o.Metadata.Name] != nil && o.Metadata.Annotations["helm.sh/resource-policy"] == "keep" {
			continue
		}
		k.secrets[o.Metadata.Name] = make(map[string]string)
		for key, encoded := range o.Data {
			value, err := base64.StdEncoding.DecodeString(encoded)
			k.NoError(err)
			k.secrets[o.Metadata.Name][key] = string(value)
		}
	}
}

func (k *kubelet) statefulSet() *object { return k.manifest.find("StatefulSet", name) }

// sandbox is a container as it is run here.
type sandbox struct {
	container
	grace time.Duration
	env   []string
	// local replaces the container's paths, addresses and variables.
	local *strings.Replacer
}

// prepare mounts a pod's volumes and works out its environment. routes are pairs of an address and its stand-in.
func (k *kubelet) prepare(podName string, template podTemplate, routes ...string) *sandbox {
	k.t.Helper()
	k.Len(template.Spec.Containers, 1)
	s := &sandbox{container: template.Spec.Containers[0], grace: time.Duration(template.Spec.GraceSeconds) * time.Second}
	replacements := routes
	for _, mount := range s.VolumeMounts {
		replacements = append(replacements, mount.MountPath, k.mount(podName, template, mount.Name))
	}
	s.env = []string{"PATH=" + filepath.Dir(proc.Binary(k.t)) + ":" + os.Getenv("PATH")}
	for _, v := range s.Env {
		value := strings.NewReplacer(replacements...).Replace(v.Value)
		if field := v.ValueFrom.FieldRef; field != nil {
			k.Equal("metadata.name", field.FieldPath)
			value = podName
		}
		if ref := v.ValueFrom.SecretKeyRef; ref != nil {
			k.Contains(k.secrets[ref.Name], ref.Key)
			value = k.secrets[ref.Name][ref.Key]
		}
		s.env, replacements = append(s.env, v.Name+"="+value), append(replacements, "$("+v.Name+")", value)
	}
	s.local = strings.NewReplacer(replacements...)
	return s
}

// mount returns the directory of a volume.
func (k *kubelet) mount(podName string, template podTemplate, volumeName string) string {
	k.t.Helper()
	i := slices.IndexFunc(template.Spec.Volumes, func(v volume) bool { return v.Name == volumeName })
	if i < 0 {
		k.Equal(volumeName, k.statefulSet().Spec.VolumeClaimTemplates[0].Metadata.Name)
		return k.claim(volumeName + "-" + podName)
	}
	v := template.Spec.Volumes[i]
	if v.Claim != nil {
		k.NotNil(k.manifest.find("PersistentVolumeClaim", v.Claim.ClaimName))
		return k.claim(v.Claim.ClaimName)
	}
	k.Contains(k.secrets, v.Secret.SecretName)
	files := k.secrets[v.Secret.SecretName]
	if v.Secret.Items != nil {
		all := files
		files = make(map[string]string)
		for _, item := range v.Secret.Items {
			files[item.Path] = all[item.Key]
		}
	}
	// The kubelet makes each file a link into a hidden directory.
	dir := k.t.TempDir()
	k.NoError(os.Mkdir(filepath.Join(dir, "..data"), 0o700))
	for file, content := range files {
		k.NoError(os.WriteFile(filepath.Join(dir, "..data", file), []byte(content), 0o600))
		k.NoError(os.Symlink(filepath.Join("..data", file), filepath.Join(dir, file)))
	}
	return dir
}

func (k *kubelet) claim(claimName string) string {
	dir := filepath.Join(k.claims, claimName)
	k.NoError(os.MkdirAll(dir, 0o700))
	return dir
}

// loseVolume gives a pod that is stopped an empty one.
func (k *kubelet) loseVolume(p *pod) { k.NoError(os.RemoveAll(k.claim("data-" + p.name))) }

// command refuses one that would reach beyond loopback, such as a name that no Service gives.
func (k *kubelet) command(s *sandbox, words ...string) *exec.Cmd {
	k.t.Helper()
	local := make([]string, len(words))
	for i, word := range words {
		local[i] = s.local.Replace(word)
	}
	k.NotRegexp(`=:\d|\.svc\.`, strings.Join(slices.Concat(local, s.env), " "))
	// env finds the program on the container's PATH, and becomes it.
	cmd := exec.CommandContext(k.t.Context(), "env", local...)
	cmd.Env, cmd.Dir = s.env, k.claims
	return cmd
}

// peerRoutes has the names that the pods have before they are ready.
func (k *kubelet) peerRoutes() (routes []string) {
	set := k.statefulSet().Spec
	service := k.manifest.find("Service", set.ServiceName)
	if service == nil || service.Spec.ClusterIP != "None" || !service.Spec.PublishNotReadyAddresses || !service.Spec.Selector.selects(set.Template) {
		return nil
	}
	for _, p := range k.pods {
		routes = append(routes, p.name+"."+set.ServiceName+"."+domain+":25672", p.addrs[25672])
	}
	return routes
}

// create starts pods as the StatefulSet's controller would.
func (k *kubelet) create(pods ...*pod) {
	k.t.Helper()
	for _, p := range pods {
		k.start(p)
		if k.statefulSet().Spec.PodManagementPolicy != "Parallel" {
			k.awaitReady(p)
		}
	}
}

func (k *kubelet) start(p *pod) {
	k.t.Helper()
	template, routes := k.statefulSet().Spec.Template, k.peerRoutes()
	for _, port := range template.Spec.Containers[0].Ports {
		routes = append(routes, fmt.Sprint("=:", port.ContainerPort), "="+p.addrs[port.ContainerPort])
	}
	p.sandbox, p.log = k.prepare(p.name, template, routes...), filepath.Join(k.t.TempDir(), "log")
	cmd, exited := k.command(p.sandbox, slices.Concat(p.Command, p.Args)...), make(chan struct{})
	log, err := os.Create(p.log)
	k.NoError(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	k.NoError(cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the outcome is read from ProcessState
	}()
	k.t.Cleanup(func() {
		<-exited // the end of the test's context kills it
		if k.t.Failed() {
			text, _ := os.ReadFile(log.Name())
			k.t.Logf("log of %s:\n%s", p.name, text)
		}
	})
	k.await(p.name+" is live", func() bool { return p.Liveness == probe{} || p.passes(p.Liveness) })
}

// delete runs the hooks of pods at once, and stops each when its hook has ended. It returns the hooks' errors.
func (k *kubelet) delete(pods ...*pod) []error {
	k.t.Helper()
	errs := make([]error, len(pods))
	var stopping sync.WaitGroup
	for i, p := range pods {
		hook := k.command(p.sandbox, p.Lifecycle.PreStop.Exec.Command...)
		stopping.Go(func() {
			kill := time.AfterFunc(p.grace, func() { _ = p.cmd.Process.Kill() }) // the exit status shows it
			defer kill.Stop()
			if out, err := hook.CombinedOutput(); err != nil {
				errs[i] = fmt.Errorf("%w: %s", err, out)
			} else {
				assert.False(k.t, p.passes(p.Readiness), "%s is ready after its hook", p.name)
			}
			assert.True(k.t, p.passes(p.Liveness), "%s is live after its hook", p.name)
			assert.NoError(k.t, p.cmd.Process.Signal(syscall.SIGTERM))
			<-p.exited
			assert.Zero(k.t, p.cmd.ProcessState.ExitCode(), "exit status of %s", p.name)
		})
	}
	stopping.Wait()
	return errs
}

// crash ends pods as the loss of their machines would.
func (k *kubelet) crash(pods ...*pod) {
	for _, p := range pods {
		k.NoError(p.cmd.Process.Kill())
		<-p.exited
	}
}

// rollOut replaces the pods one at a time, from the highest ordinal down.
func (k *kubelet) rollOut() {
	k.t.Helper()
	for _, p := range slices.Backward(k.pods[:k.statefulSet().Spec.Replicas]) {
		k.NoError(k.delete(p)[0])
		k.start(p)
		k.awaitReady(p)
	}
}

func (k *kubelet) await(what string, condition func() bool) {
	k.t.Helper()
	k.True(amqptest.Eventually(condition), "timed out waiting until %s", what)
}

// awaitReady also holds the pods to their liveness probes meanwhile.
func (k *kubelet) awaitReady(pods ...*pod) {
	k.t.Helper()
	for _, p := range pods {
		k.await(p.name+" is ready", func() bool {
			time.Sleep(20 * time.Millisecond)
			k.True(p.passes(p.Liveness), "%s is live", p.name)
			return p.passes(p.Readiness)
		})
	}
}

// ctl is kubectl exec of stowmq ctl.
func (k *kubelet) ctl(p *pod, args ...string) (string, error) {
	out, err := k.command(p.sandbox, append([]string{"stowmq", "ctl"}, args...)...).CombinedOutput()
	return string(out), err
}

// serviceAddr returns where the clients' Service leads from one of its ports, if it chooses a pod.
func (k *kubelet) serviceAddr(p *pod, port int) string {
	k.t.Helper()
	service := k.manifest.find("Service", name).Spec
	k.True(service.Selector.selects(k.statefulSet().Spec.Template))
	for _, offered := range service.Ports {
		if offered.Port == port {
			return p.addr(offered.TargetPort)
		}
	}
	return ""
}

// runJob runs a CronJob's pod, for which the clients' Service leads to one of the broker's.
func (k *kubelet) runJob(cronJob string, broker *pod) (string, error) {
	k.t.Helper()
	var routes []string
	for _, offered := range k.manifest.find("Service", name).Spec.Ports {
		routes = append(routes, fmt.Sprint(name, ".", domain, ":", offered.Port), k.serviceAddr(broker, offered.Port))
	}
	s := k.prepare(cronJob, k.manifest.find("CronJob", cronJob).Spec.JobTemplate.Spec.Template, routes...)
	out, err := k.command(s, slices.Concat(s.Command, s.Args)...).CombinedOutput()
	return string(out), err
}

// addr returns the address of a port by its name.
func (p *pod) addr(portName string) string {
	for _, port := range p.Ports {
		if port.Name == portName {
			return p.addrs[port.ContainerPort]
		}
	}
	return ""
}

func (p *pod) passes(pr probe) bool {
	status, _ := get(p.addr(pr.HTTPGet.Port), pr.HTTPGet.Path)
	return status == http.StatusOK
}

// get returns the status 0 if there is no answer.
func get(addr, path string) (status int, body string) {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	answer, err := client.Get("http://" + addr + path) //nolint:noctx // The client has a timeout.
	if err != nil {
		return 0, ""
	}
	defer answer.Body.Close()
	data, _ := io.ReadAll(answer.Body) // what is missing fails the caller's check
	return answer.StatusCode, string(data)
}
