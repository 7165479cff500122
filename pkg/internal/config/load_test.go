package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadKeepsPatchesInsideTheRepository(t *testing.T) {
	const patch = "machine: {}\n"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	outside := t.TempDir()
	root := filepath.Join(outside, "repo")
	dir := filepath.Join(root, "clusters", "prod")
	must(os.MkdirAll(dir, 0o755))
	for _, folder := range []string{outside, root, dir} {
		must(os.WriteFile(filepath.Join(folder, "p.yaml"), []byte(patch), 0o644))
	}
	must(os.WriteFile(filepath.Join(dir, "huge.yaml"), []byte(patch+strings.Repeat("#", MaxFileSize)), 0o644))
	must(os.Symlink("../../p.yaml", filepath.Join(dir, "in.yaml")))
	must(os.Symlink("../../../p.yaml", filepath.Join(dir, "out.yaml")))
	must(os.Symlink(outside, filepath.Join(dir, "out")))
	must(os.Symlink(dir, filepath.Join(outside, "shortcut")))

	for path, wantErr := range map[string]string{
		"p.yaml":          "",
		"../../p.yaml":    "",
		"in.yaml":         "",
		"../../../p.yaml": "outside the repository",
		"out.yaml":        "escapes",
		"out/p.yaml":      "escapes",
		"..":              "not a regular file",
		"huge.yaml":       "over the limit",
	} {
		must(os.WriteFile(filepath.Join(dir, FileName), []byte(withGPU(`config_patches: ["@`+path+`"]`)), 0o644))
		for _, dir := range []string{dir, filepath.Join(outside, "shortcut")} {
			f, err := Load(dir, root)
			switch {
			case wantErr == "" && (err != nil || f.Cluster.Pool("gpu").ConfigPatches[0].Text != patch):
				t.Errorf("@%s is not read: %v", path, err)
			case wantErr != "" && (err == nil || !strings.Contains(err.Error(), wantErr)):
				t.Errorf("@%s: got %v, want %q", path, err, wantErr)
			}
		}
	}
}

func TestLoadWithoutAFile(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load(dir, dir); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "\nhint: ") {
		t.Errorf("Load() = %v, want fs.ErrNotExist and a hint", err)
	}
}
