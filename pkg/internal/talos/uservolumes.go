package talos

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v4"
)

// userVolumeNames does without machinery's strict decoder, which a newer Talos's config would fail.
func userVolumeNames(machineConfig []byte) (names []string, _ error) {
	if !bytes.Contains(machineConfig, []byte("UserVolumeConfig")) && !bytes.Contains(machineConfig, []byte("RawVolumeConfig")) {
		return nil, nil // most have none, and a large cluster has many configs to parse
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(machineConfig)); ; {
		var document struct{ Kind, Name string }
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, withoutExcerpt(err)
		}
		if document.Kind == "UserVolumeConfig" || document.Kind == "RawVolumeConfig" {
			names = append(names, document.Name)
		}
	}
}
