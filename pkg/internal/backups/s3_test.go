package backups

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// startMoto returns the URL of an S3 with the bucket vault.
func startMoto(t *testing.T) string {
	if testing.Short() {
		t.Skip("it needs moto; make test-lab runs it")
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	host, port, _ := strings.Cut(listener.Addr().String(), ":")
	_ = listener.Close()
	moto := exec.CommandContext(t.Context(), "../../../bin/tools/moto_server", "--host", host, "--port", port)
	if err := moto.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = moto.Wait() })
	url, deadline := "http://"+host+":"+port, time.Now().Add(2*time.Minute)
	for range time.Tick(100 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, url+"/vault", nil)
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	return url
}

func TestBucketHoldsWholeFilesOnly(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	secrets := map[string]string{"etcd_backup.endpoint": startMoto(t), "etcd_backup.access_key_id": "id", "etcd_backup.secret_access_key": "key\n"}
	store, err := OpenBucket(t.Context(), "s3://vault/a b/", secrets, "")
	if err != nil {
		t.Fatal(err)
	}
	large := bytes.Repeat([]byte("several parts "), 1<<20)
	send := func(content []byte, end error) func(io.Writer) error {
		return func(w io.Writer) error {
			_, err := w.Write(content)
			return errors.Join(err, end)
		}
	}
	for _, content := range [][]byte{large, large[:10]} {
		if err := store.Put(t.Context(), "cut", send(content, io.EOF)); !errors.Is(err, io.EOF) {
			t.Errorf("a failed write gave %v", err)
		}
	}
	if err := store.Put(t.Context(), "whole", send(large, nil)); err != nil {
		t.Fatal(err)
	}
	if names, err := store.List(t.Context(), ""); err != nil || !slices.Equal(names, []string{"whole"}) {
		t.Errorf("the bucket has %q, %v", names, err)
	}
	file, err := store.Open(t.Context(), "whole")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, large) {
		t.Errorf("read %d of %d bytes, %v", len(got), len(large), err)
	}

	if store, err = OpenBucket(t.Context(), "s3://missing", secrets, ""); err != nil {
		t.Fatal(err)
	}
	if err := store.Put(t.Context(), "whole", send(large, nil)); err == nil || !strings.Contains(err.Error(), "NoSuchBucket") {
		t.Errorf("a missing bucket gave %v", err)
	}
}
