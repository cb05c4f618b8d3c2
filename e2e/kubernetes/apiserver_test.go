//go:build deploy

package kubernetes

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

// controlPlane is etcd, the API server and the controllers that make pods. Nothing runs the pods.
type controlPlane struct{ kubeconfig string }

func startControlPlane(t *testing.T) controlPlane {
	t.Helper()
	addrs, keys := harness.FreeAddrs(t, 3), newCertificate(t, "IP:127.0.0.1")
	etcd, peer := "http://"+addrs[0], "http://"+addrs[1]
	harness.Spawn(t, exec.Command("etcd", "--data-dir", t.TempDir(), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	harness.Spawn(t, exec.Command("kube-apiserver", "--etcd-servers", etcd, "--endpoint-reconciler-type=none",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", strings.TrimPrefix(addrs[2], "127.0.0.1:"),
		"--tls-cert-file", keys.cert, "--tls-private-key-file", keys.key, "--service-cluster-ip-range=10.78.0.0/24",
		"--service-account-issuer=https://issuer.example", "--service-account-key-file", keys.key, "--service-account-signing-key-file", keys.key,
		"--token-auth-file", writeFile(t, "tokens", "test-token,test,1,system:masters\n")))
	p := controlPlane{writeFile(t, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}],
  users: [{name: test, user: {token: test-token}}],
  contexts: [{name: test, context: {cluster: test, user: test}}]}`, addrs[2], keys.cert))}
	harness.Eventually(t, func() error { return p.shell("kubectl get --raw /readyz").Run() })
	harness.Spawn(t, exec.Command("kube-controller-manager", "--kubeconfig", p.kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=statefulset-controller,serviceaccount-controller"))
	return p
}

func (p controlPlane) shell(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+p.kubeconfig, "KUBECACHEDIR="+p.kubeconfig+".cache", "CHART="+chartDir)
	return cmd
}

func (p controlPlane) run(t *testing.T, format string, args ...any) string {
	t.Helper()
	return harness.Output(t, p.shell(fmt.Sprintf(format, args...)))
}

func (p controlPlane) restrictedNamespace(t *testing.T, name string) {
	t.Helper()
	p.run(t, "kubectl create namespace %[1]s; kubectl label namespace %[1]s pod-security.kubernetes.io/enforce=restricted", name)
	harness.Eventually(t, func() error { return p.shell("kubectl -n " + name + " get serviceaccount default").Run() })
}

// awaitPods shows that the pods were admitted: the security level applies to them, not to the StatefulSet.
func (p controlPlane) awaitPods(t *testing.T, namespace string, count int) {
	t.Helper()
	harness.WaitFor(t, fmt.Sprint(count, " pods in ", namespace), func() bool {
		return len(strings.Fields(p.run(t, "kubectl -n %s get pods -o name", namespace))) == count
	})
}

func TestAPIServerAcceptsTheChart(t *testing.T) {
	t.Parallel()
	p := startControlPlane(t)
	const validate = "helm template %[1]s $CHART -n %[2]s %[3]s | kubectl -n %[2]s apply --validate=strict --dry-run=server --warnings-as-errors -f -"

	t.Run("the security level is enforced", func(t *testing.T) {
		p.restrictedNamespace(t, "control")
		harness.Contains(t, p.run(t, "! kubectl -n control run plain --image=warren 2>&1"), `violates PodSecurity "restricted`)
	})

	t.Run("defaults, upgraded and installed again", func(t *testing.T) {
		p.restrictedNamespace(t, "defaults")
		p.run(t, validate, "shop", "defaults", "")
		notes := p.run(t, "helm install shop $CHART -n defaults")
		p.awaitPods(t, "defaults", 3)
		password := p.run(t, "%s", regexp.MustCompile(`kubectl .* get secret .*`).FindString(notes))
		harness.Equal(t, "the length of the password", len(password), 32)

		const secrets = "kubectl -n defaults get secret shop-warren -o jsonpath={.data}"
		generated := p.run(t, secrets)
		p.run(t, "helm upgrade shop $CHART -n defaults --reuse-values --set replicas=5,image.tag=next")
		p.awaitPods(t, "defaults", 5)
		harness.Equal(t, "the secrets after an upgrade", p.run(t, secrets), generated)
		p.run(t, "helm uninstall shop -n defaults; helm install shop $CHART -n defaults")
		harness.Equal(t, "the secrets after a new install", p.run(t, secrets), generated)
	})

	t.Run("all options", func(t *testing.T) {
		p.restrictedNamespace(t, "options")
		p.run(t, "kubectl apply -f testdata/surroundings.yaml; kubectl wait --for=condition=established crd --all")
		p.run(t, validate, release, "options", allOptions)
		p.run(t, "helm install warren $CHART -n options %s", allOptions)
		p.awaitPods(t, "options", 3)
		p.run(t, "kubectl -n options get networkpolicy/warren servicemonitor/warren poddisruptionbudget/warren secret/warren-definitions")
	})

	t.Run("kustomize", func(t *testing.T) {
		p.restrictedNamespace(t, "plain")
		createSecret := p.run(t, `sed -n 's/^# *\(kubectl create secret.*\)/\1/p' %s/kustomize/warren.yaml`, deployDir)
		p.run(t, "%s -n plain", strings.TrimSpace(createSecret))
		p.run(t, "kubectl -n plain apply --validate=strict --warnings-as-errors -k %s/kustomize", deployDir)
		p.awaitPods(t, "plain", 3)
		harness.Contains(t, p.run(t, "kubectl -n plain get secret warren -o jsonpath={.data}"), `"cluster-secret":`, `"password":`)
	})
}
