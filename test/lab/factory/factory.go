// Package factory simulates the Talos Image Factory. Its images are the JSON of a guest.Image.
package factory

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Server is an Image Factory.
type Server struct {
	http.Handler
	// Versions are those that it builds. They may be set before it serves.
	Versions []string
	host     string

	mu         sync.Mutex
	schematics map[string]*schematic
}

// New returns a factory that has no schematics yet, and whose installer references begin with host.
func New(host string) *Server {
	s := &Server{Versions: versions(), host: host, schematics: map[string]*schematic{}}
	mux := http.NewServeMux()
	mux.Handle("POST /schematics", handler(s.postSchematic))
	mux.Handle("GET /schematics/{id}", handler(s.getSchematic))
	mux.Handle("GET /versions", handler(s.listVersions))
	mux.Handle("GET /version/{version}/extensions/official", handler(s.listExtensions))
	mux.Handle("GET /version/{version}/overlays/official", handler(s.listOverlays))
	mux.Handle("GET /image/{id}/{version}/{file}", handler(s.getImage))
	s.Handler = mux
	return s
}

// A refusal is an error that the client is told. Any other is an anonymous 500.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		told := refusal{http.StatusInternalServerError, "internal server error"}
		errors.As(err, &told)
		http.Error(w, told.text, told.status)
	}
}

func (s *Server) postSchematic(w http.ResponseWriter, r *http.Request) error {
	posted, err := readSchematic(r.Body)
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	s.mu.Lock()
	s.schematics[posted.id()] = posted
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	return json.NewEncoder(w).Encode(map[string]string{"id": posted.id(), "schematic": string(posted.canonical)})
}

func (s *Server) schematic(id string) (*schematic, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.schematics[id] == nil {
		return nil, refuse(http.StatusNotFound, "schematic not found")
	}
	return s.schematics[id], nil
}

func (s *Server) getSchematic(w http.ResponseWriter, r *http.Request) error {
	found, err := s.schematic(r.PathValue("id"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/yaml")
	_, err = w.Write(found.canonical)
	return err
}

func (s *Server) listVersions(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Get("broken") == "true" {
		return json.NewEncoder(w).Encode([]string{})
	}
	return json.NewEncoder(w).Encode(s.Versions)
}

var semver = regexp.MustCompile(`^\d+\.\d+\.\d+(-[\w.-]+)?$`)

// available returns a version with its "v".
func (s *Server) available(version string) (string, error) {
	version = strings.TrimPrefix(version, "v")
	if !semver.MatchString(version) {
		return "", fmt.Errorf("error parsing version %q", version)
	}
	if !slices.Contains(s.Versions, "v"+version) {
		return "", refuse(http.StatusNotFound, "version %s is not available", version)
	}
	return "v" + version, nil
}

func (s *Server) listExtensions(w http.ResponseWriter, r *http.Request) error {
	version, err := s.available(r.PathValue("version"))
	if err != nil {
		return err
	}
	var list []map[string]string
	for _, name := range official {
		ref := "ghcr.io/" + vendor + name + ":" + version
		list = append(list, map[string]string{
			"name": vendor + name, "ref": ref, "digest": fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(ref))),
			"author": "Sidero Labs", "description": "The " + name + " system extension.",
		})
	}
	return json.NewEncoder(w).Encode(list)
}

// overlays has the images of some boards.
var overlays = map[string]string{"rpi_generic": "siderolabs/sbc-raspberrypi", "turingrk1": "siderolabs/sbc-rockchip"}

func (s *Server) listOverlays(w http.ResponseWriter, r *http.Request) error {
	version, err := s.available(r.PathValue("version"))
	if err != nil {
		return err
	}
	var list []map[string]string
	for name, image := range overlays {
		ref := "ghcr.io/" + image + ":" + version
		list = append(list, map[string]string{"name": name, "image": image, "ref": ref, "digest": fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(ref)))})
	}
	return json.NewEncoder(w).Encode(list)
}
