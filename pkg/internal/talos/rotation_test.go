package talos

import (
	"bytes"
	"slices"
	"testing"

	talosconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// quickIdentity has no RSA key, which takes a second.
func quickIdentity() ([]byte, error) {
	bundle, err := secrets.NewBundle(secrets.NewClock(), talosconfig.TalosVersion1_6)
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(bundle)
}

func TestARotationEndsWithTheConfigOfItsNewKeys(t *testing.T) {
	parse := func(text []byte, err error) *Identity {
		check(t, err)
		id, err := ParseIdentity(text)
		check(t, err)
		return id
	}
	for _, pool := range []string{api.ControlPlanePool, "gpu"} {
		text, err := quickIdentity()
		first, f := parse(append(text, "other: kept\n"...), err), newFixture(pool)
		f.Identity, f.Platform.KeepsUserData = first, true
		running := f.text(t)
		// Somebody has put a CA of their own on the node.
		running = bytes.Replace(running, []byte("\ncluster:\n"), []byte("\ncluster:\n    acceptedCAs: [{crt: c29tZWJvZHk=}]\n"), 1)
		f.Identity = parse(first.Begin(quickIdentity, ""))
		for phase := cluster.Accepting; phase <= cluster.Closing; phase++ {
			running, err = f.WithKeys(running, phase)
			check(t, err)
			// A worker's keys are the same in the last two.
			if got := f.Identity.PhaseOf(running); got != phase && (pool != "gpu" || phase != cluster.Dropping) {
				t.Errorf("%s has phase %d, want %d", pool, got, phase)
			}
			f.Identity = parse(f.Identity.Advance(quickIdentity))
		}
		f.Renderer = &Renderer{Cluster: f.Cluster, Platform: f.Platform, Identity: f.Identity}
		if want := f.text(t); !bytes.Equal(running, want) {
			t.Errorf("%s ends with\n%s\nwant\n%s", pool, running, want)
		}
		old := first.bundle
		for _, secret := range secretValues(old) {
			if stays := slices.Contains([]string{"", old.Cluster.ID, old.Cluster.Secret, old.Secrets.SecretboxEncryptionSecret}, secret); !stays && bytes.Contains(running, []byte(secret)) {
				t.Errorf("%s keeps %.12s", pool, secret)
			}
		}
		before, err := first.BackupSecrets()
		check(t, err)
		after, err := f.Identity.BackupSecrets()
		check(t, err)
		expectEqual(t, after[1:], before)
		expectEqual(t, []any{f.Identity.Hash(), f.Identity.file.Rest["other"]}, []any{first.Hash(), "kept"})
	}
}

func TestTheThrowawayConfigHasNoSecret(t *testing.T) {
	for _, pool := range []string{api.ControlPlanePool, "gpu"} {
		f := newFixture(pool)
		f.Identity, f.Credentials = realIdentity(t), map[string]string{"a": "hunter2"}
		f.node.Pool.ConfigPatches = patches("machine: {env: {A: '${secret:a}'}}")
		text, err := f.Throwaway(f.node, f.text(t))
		check(t, err)
		for _, secret := range append(f.Identity.SecretValues(), "hunter2") {
			if secret != "" && bytes.Contains(text, []byte(secret)) {
				t.Errorf("that of %s holds %.12s", pool, secret)
			}
		}
		cfg, err := configloader.NewFromBytes(text)
		check(t, err)
		expectEqual(t, []any{isThrowaway(text), isThrowaway(f.text(t)), len(cfg.NetworkVirtualIPConfigs())}, []any{true, false, 0})
	}
}

func TestTheAESCBCKeyStays(t *testing.T) {
	text, err := generatedIdentity()
	check(t, err)
	const key = "YWVzLWNiYy1rZXktb2YtYW4tb2xkZXItY2x1c3Rlcg=="
	f := newFixture(api.ControlPlanePool)
	f.Identity, err = ParseIdentity(bytes.Replace(text, []byte("\nsecrets:\n"), []byte("\nsecrets:\n    aescbcencryptionsecret: "+key+"\n"), 1))
	check(t, err)
	c := f.config(t).Cluster()
	expectEqual(t, []any{c.AESCBCEncryptionSecret(), c.SecretboxEncryptionSecret() != ""}, []any{key, true})
}

func TestPodsAreKeptFromTheMetadataService(t *testing.T) {
	for version, want := range map[api.Version]string{"v1.12.6": "ip daddr 169.254.169.254 reject", "v1.13.2": "action: prohibit"} {
		f := newFixture("gpu")
		f.node.Image.Version = version
		f.Platform.MetadataOpenToPods = true
		if guarded := f.text(t); !bytes.Contains(guarded, []byte(want)) || bytes.Contains(newFixture("gpu").text(t), []byte(metadataAddress)) {
			t.Errorf("Talos %s has no guard, or always one:\n%s", version, guarded)
		}
	}
}

// Talos takes no mask for a key.
func TestAPatchWithSecretsIsCheckedWithoutThem(t *testing.T) {
	f := newFixture("gpu")
	f.node.Pool.ConfigPatches = patches("apiVersion: v1alpha1\nkind: WireguardConfig\nname: wg0\nprivateKey: ${secret:wg}")
	f.text(t)
	f = newFixture("gpu")
	f.node.Pool.ConfigPatches = patches("machine: {env: {A: '${secret:a}'}, nonsense: 1}")
	_, err := f.try()
	expectError(t, err, "nonsense")
}
