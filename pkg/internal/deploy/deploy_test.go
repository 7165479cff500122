package deploy

import (
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestBackupsOutliveThePod(t *testing.T) {
	for destination, want := range map[string]struct {
		mount   string
		refused bool
	}{
		"s3://vault/prod": {},
		"/mnt/backups/":   {mount: `- {name: backups, mountPath: "/mnt/backups"}`},
		"":                {refused: true},
		"backups":         {refused: true},
		"../backups":      {refused: true},
	} {
		var out strings.Builder
		c := &api.Cluster{Name: "prod", ControlPlane: &api.Pool{}, EtcdBackup: &api.EtcdBackup{Destination: destination}}
		_, err := Write(&out, c, Options{})
		if (err != nil) != want.refused || (out.Len() == 0) != want.refused {
			t.Errorf("%q gives %d bytes and the error %v", destination, out.Len(), err)
		}
		if claimed := strings.Contains(out.String(), "claimName"); claimed != (want.mount != "") || !strings.Contains(out.String(), want.mount) {
			t.Errorf("%q gives a claim: %t; want the mount %q", destination, claimed, want.mount)
		}
	}
}

func TestTheAutoscalerComesFromThePrefix(t *testing.T) {
	for prefix, want := range map[string]string{"": "registry.k8s.io/autoscaling", "registry.example/k": "registry.example/k"} {
		var out strings.Builder
		c := &api.Cluster{
			Name: "prod", Kubernetes: api.Kubernetes{Version: "v1.34.3", ImagePrefix: prefix},
			ControlPlane: &api.Pool{}, Workers: api.Workers{{Name: "w", Autoscaling: &api.Autoscaling{Max: 1}}},
		}
		if _, err := Write(&out, c, Options{}); err != nil || !strings.Contains(out.String(), "image: "+want+"/cluster-autoscaler:v1.34") {
			t.Errorf("the prefix %q gives the error %v, and no image from %s", prefix, err, want)
		}
	}
}
