package config

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/embedded"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// manifest decodes an @file of Kubernetes objects. They may be Secrets, so no message here repeats a value.
func (d *decoder) manifest(n *yaml.Node, at *place) api.Manifest {
	const example = "manifests/cilium.yaml"
	name, isFile := strings.CutPrefix(n.Value, "@")
	if n.Kind != yaml.ScalarNode || !isFile {
		d.fail(at, `a manifest is a file in the repository; name it as in "@%s"`, example)
		return api.Manifest{}
	}
	name = strings.TrimSpace(name)
	content, ok := d.include(name, example, at)
	if !ok {
		return api.Manifest{}
	}
	if _, problem := parseYAML(content); problem != nil {
		d.fail(at, "line %d of %s: %s", problem.position.line, name, problem.text)
		return api.Manifest{}
	}
	objects, err := ReadObjects(content)
	if err != nil {
		d.fail(at, "%s holds something other than Kubernetes objects; make each document a mapping with apiVersion, kind and metadata", name)
	} else if len(objects) == 0 {
		d.fail(at, "%s is empty; fill it in or remove this item", name)
	}
	manifest := api.Manifest{File: path.Clean(name), Text: string(content), Objects: objects}
	d.noteLeaks(manifest.File, embedded.InManifest(manifest.Text))
	d.noteReferences(manifest.File, manifest.Text, at)
	for i, content := range objects {
		if object := (unstructured.Unstructured{Object: content}); object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
			d.fail(at, "object %d of %s lacks apiVersion, kind or metadata.name; give it all three", i+1, name)
		}
		if content["sops"] != nil {
			objects[i] = embedded.MaskObject(content)
		}
	}
	return manifest
}

// ReadObjects reads YAML as kubectl does.
func ReadObjects(content []byte) ([]map[string]any, error) {
	var objects []map[string]any
	documents := kubeyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(content, []byte(yamledit.ByteOrderMark)))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var object unstructured.Unstructured
		if err == nil {
			err = kubeyaml.Unmarshal(document, &object.Object)
		}
		if err != nil {
			return nil, err
		}
		if object.IsList() && strings.HasSuffix(object.GetKind(), "List") {
			for _, item := range object.Object["items"].([]any) {
				content, _ := item.(map[string]any)
				objects = append(objects, content)
			}
		} else if len(object.Object) > 0 {
			objects = append(objects, object.Object)
		}
	}
}
