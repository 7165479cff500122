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
