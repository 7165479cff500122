package qemu

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

var pullPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

// Handler serves a mirror of every registry, and the files for booting from the network. The rest goes to the factory.
func (h *Host) Handler(factory http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", factory)
	mux.Handle("GET /v2/", &registry{layers: h.layers})
	mux.Handle("GET /netboot/", http.StripPrefix("/netboot", http.FileServer(http.Dir(filepath.Join(h.opts.Kit, "netboot")))))
	return mux
}

// layers returns the tar files of an image, which need not exist.
func (h *Host) layers(name, tag string) ([]string, error) {
	image, err := h.opts.Installer(fmt.Sprintf("%s/%s:%s", strings.TrimPrefix(h.opts.URL, "http://"), name, tag))
	if err != nil {
		return []string{filepath.Join(h.opts.Kit, "images", filepath.Clean("/"+name+":"+tag+".tar"))}, nil
	}
	top, err := h.imageFile("installer", image)
	return []string{filepath.Join(h.opts.Kit, "installer.tar"), top}, err
}

// A registry serves pulls of images whose layers are files.
type registry struct {
	layers func(name, tag string) ([]string, error)
	// blobs maps a digest to the bytes of a manifest or a config, or to the path of a layer.
	blobs sync.Map
	// described maps the path of a layer to its descriptor.
	described sync.Map
}

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int64  `json:"size"`
}

func (g *registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	match := pullPath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		if r.URL.Path != "/v2/" {
			http.NotFound(w, r)
		}
		return
	}
	name, kind, reference := match[1], match[2], match[3]
	if _, known := g.blobs.Load(reference); !known {
		manifest, err := g.manifest(name, reference)
		if err != nil {
			log.Printf("registry: no image %s:%s: %v", name, reference, err)
			http.NotFound(w, r)
			return
		}
		reference = manifest.Digest
	}
	w.Header().Set("Docker-Content-Digest", reference)
	if kind == "manifests" {
		w.Header().Set("Content-Type", manifestType)
	}
	switch blob, _ := g.blobs.Load(reference); blob := blob.(type) {
	case string:
		http.ServeFile(w, r, blob)
	case []byte:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob))
	}
}

// manifest makes the parts of an image known.
func (g *registry) manifest(name, tag string) (descriptor, error) {
	files, err := g.layers(name, tag)
	if err != nil {
		return descriptor{}, err
	}
	var layers []descriptor
	var digests []string
	for _, file := range files {
		layer, err := g.addLayer(file)
		if err != nil {
			return descriptor{}, err
		}
		layers, digests = append(layers, layer), append(digests, layer.Digest)
	}
	type object = map[string]any
	// A pod's args take the place of Cmd. Those of Talos's manifests are meant for an entry point.
	start := "Cmd"
	if name == "siderolabs/flannel" || name == "coredns/coredns" {
		start = "Entrypoint"
	}
	config := g.addJSON("application/vnd.oci.image.config.v1+json", object{
		"architecture": "amd64", "os": "linux", "rootfs": object{"type": "layers", "diff_ids": digests},
		"config": object{start: []string{"/pause"}, "Env": []string{"PATH=/usr/local/bin:/usr/bin"}},
	})
	return g.addJSON(manifestType, object{"schemaVersion": 2, "mediaType": manifestType, "config": config, "layers": layers}), nil
}

func (g *registry) addJSON(mediaType string, value any) descriptor {
	content, _ := json.Marshal(value) // Strings and numbers always encode.
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	g.blobs.Store(digest, content)
	return descriptor{mediaType, digest, int64(len(content))}
}

// addLayer compresses nothing, because unpacking is slow on an emulated processor.
func (g *registry) addLayer(path string) (descriptor, error) {
	if layer, known := g.described.Load(path); known {
		return layer.(descriptor), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return descriptor{}, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return descriptor{}, err
	}
	layer := descriptor{"application/vnd.oci.image.layer.v1.tar", fmt.Sprintf("sha256:%x", hash.Sum(nil)), size}
	g.blobs.Store(layer.Digest, path)
	g.described.Store(path, layer)
	return layer, nil
}
