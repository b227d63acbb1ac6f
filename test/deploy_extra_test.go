//go:build extras

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/testenv"
)

// runIn runs a program that must succeed, and returns its stdout.
func runIn(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s%s", stdout, &stderr)
	return string(stdout)
}

func TestExtraTheComposeStackIsValid(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.Root(), "deploy", "compose")
	var stack struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Type, Source string }
			Ports       []struct {
				HostIP string `yaml:"host_ip"`
			}
		}
	}
	rendered := runIn(t, dir, []string{"UNSTALE_TOKEN=x"}, testenv.Program(t, "containers", "docker-compose"), "config")
	require.NoError(t, yaml.Unmarshal([]byte(rendered), &stack))
	for name, service := range stack.Services {
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" && filepath.Base(volume.Source) != "alerts.yaml" {
				require.FileExists(t, volume.Source, name)
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, "unstale.yaml"))
	require.NoError(t, err)
	_, problems := config.Parse("unstale.yaml", text, func(name string) (string, bool) {
		value, set := stack.Services["unstale"].Environment[name]
		return value, set
	})
	require.Empty(t, problems)

	// Its models and its search attributes, on servers outside containers.
	schema, err := os.ReadFile(filepath.Join(dir, "..", "demo", "shop.sql"))
	require.NoError(t, err)
	_, specs, _ := strings.Cut(string(text), "\nmodels:")
	w := prepare(t, string(schema), specs, ownTemporal)
	cli := testenv.Program(t, "default", "temporal")
	env := []string{"TEMPORAL_ADDRESS=" + w.temporal.Address(), "TEMPORAL_NAMESPACE=fresh"}
	runIn(t, dir, env, cli, "operator", "namespace", "create", "--namespace", "fresh")
	runIn(t, dir, append(env, "PATH="+filepath.Dir(cli)+":"+os.Getenv("PATH")), "sh", "-c", stack.Services["temporal-attributes"].Command[0])
	w.Env = env
	w.eventually(func() error {
		output, code := w.cli("doctor")
		return equal(output, true, code == 0 && !strings.Contains(output, "warning"))
	})
}

func TestExtraTheChartRendersAConfigThatParses(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.Root(), "deploy", "helm", "unstale")
	helm := testenv.Program(t, "containers", "helm")
	runIn(t, dir, nil, helm, "lint", ".", "--strict", "--values", "example-values.yaml")
	refusal, err := exec.Command(helm, "template", dir, "--set", "existingSecret=x").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(refusal), "set config.state.url")

	for settings, want := range map[string]struct{ scheme, kind string }{
		"filesSecret=": {"http://", "HorizontalPodAutoscaler"},
		"filesSecret=cas,tlsSecret=tls,existingSecret=,secrets.UNSTALE_TOKEN=x,roles.worker.autoscaling.enabled=false": {"https://", "Secret"},
	} {
		rendered := runIn(t, dir, nil, helm, "template", "cache", ".", "--values", "example-values.yaml", "--set", settings)
		var kinds []string
		for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
			var object struct {
				Kind string
				Data map[string]string
			}
			require.NoError(t, yaml.Unmarshal([]byte(document), &object))
			kinds = append(kinds, object.Kind)
			if object.Kind == "ConfigMap" {
				c, problems := config.Parse("unstale.yaml", []byte(object.Data["unstale.yaml"]), func(string) (string, bool) { return "x", true })
				require.Empty(t, problems)
				require.Equal(t, want.scheme, c.API.Scheme())
				require.Equal(t, 2_000_000, c.Limits.Members)
			}
		}
		require.ElementsMatch(t, []string{"ConfigMap", "Service", "Deployment", "Deployment", "Deployment", want.kind}, kinds)
		for _, role := range []string{"starter", "worker", "api"} {
			require.Contains(t, rendered, "--role="+role)
		}
	}
}
