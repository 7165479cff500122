package proxmox

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
)

func TestSeedReadsBack(t *testing.T) {
	for _, size := range []int{1, sectorSize - 1, sectorSize, sectorSize + 1, 1 << 20} {
		machineConfig := bytes.Repeat([]byte("0123456"), size)[:size]
		image := seedImage("010", testStamp.uuid, machineConfig)
		if len(image) < 65536 {
			t.Errorf("Talos 1.12.0 passes over an image of %d bytes", len(image))
		}
		path := filepath.Join(t.TempDir(), "seed.iso")
		if err := os.WriteFile(path, image, 0o600); err != nil {
			t.Fatal(err)
		}
		storage, err := file.OpenFromPath(path, true)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = storage.Close() })
		iso, err := iso9660.Read(storage, int64(len(image)), 0, sectorSize)
		if err != nil {
			t.Fatal(err)
		}
		if label := strings.TrimSpace(iso.Label()); label != "cidata" {
			t.Errorf("label is %q", label)
		}
		for name, want := range map[string]string{
			"user-data":      string(machineConfig),
			"meta-data":      "instance-id: \"" + testStamp.uuid + "\"\nlocal-hostname: \"010\"\n",
			"network-config": "version: 2\n",
		} {
			if got, err := fs.ReadFile(iso, name); err != nil || string(got) != want {
				t.Errorf("%s beside a config of %d bytes is %.80q, %v; want %.80q", name, size, got, err, want)
			}
		}
	}
}
