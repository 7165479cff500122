package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

const controlTimeout = 2 * time.Minute

// controlAPI is how inspect, fault and the hosts' commands reach the daemon.
func (l *lab) controlAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /inspect", func(w http.ResponseWriter, _ *http.Request) {
		seen, err := l.inspect()
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(seen)
	})
	mux.HandleFunc("POST /fault", withWords(func(words []string) (string, error) { return "", l.fault(words) }))
	mux.HandleFunc("POST /host", withWords(func(words []string) (string, error) {
		if p, ok := l.hypervisor.(proxmox); ok {
			return p.RunAsRoot(words)
		}
		return "", errors.New(words[0] + " is for --provider proxmox")
	}))
	return mux
}

// withWords serves a command that takes words and prints text.
func withWords(run func([]string) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var words []string
		var output string
		err := json.NewDecoder(r.Body).Decode(&words)
		if err == nil {
			log.Printf("lab: %s %q", r.URL.Path[1:], words)
			output, err = run(words)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, output)
	}
}

func printInspection(ctx context.Context, dir labDir, _ []string) error {
	return control(ctx, dir, "/inspect", nil)
}

func injectFault(ctx context.Context, dir labDir, words []string) error {
	return control(ctx, dir, "/fault", words)
}

func runningDaemon(dir labDir) (daemonRecord, error) {
	var daemon daemonRecord
	if err := dir.readJSON(daemonFile, &daemon); err != nil {
		return daemon, err
	}
	if !daemon.alive() {
		return daemon, fmt.Errorf("the lab in %s is not running\nhint: if it was not taken down, see %s", dir, dir.path(logFile))
	}
	return daemon, nil
}

// control calls the daemon and prints its answer.
func control(ctx context.Context, dir labDir, path string, words []string) error {
	daemon, err := runningDaemon(dir)
	if err != nil {
		return err
	}
	body, err := json.Marshal(words)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, daemon.Control+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: controlTimeout, Transport: &http.Transport{DialContext: daemon.dial}}).Do(request)
	if err != nil {
		return fmt.Errorf("the lab does not answer: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(answer)))
	}
	_, err = os.Stdout.Write(answer)
	return err
}
