//go:build openstack

package image

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// Package cloud is tested here too, because a lab is slow to start.
func TestOpenStackCloudAndImages(t *testing.T) {
	lab := labtest.Start(t, "--provider=openstack", "--repo=false")
	for _, variable := range lab.Env() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			t.Setenv(name, value)
		}
	}
	member := cloud.New(api.OpenStack{}, "", func(string) string { return "" })
	t.Run("credentials", func(t *testing.T) { testCredentials(t, member) })
	t.Run("user data", func(t *testing.T) { testUserData(t, member) })
	t.Run("images", func(t *testing.T) { testImages(t, member, lab) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

// storeCredential makes an application credential of an account.
func storeCredential(t *testing.T, account *cloud.Cloud, secrets map[string]string, key string) {
	client := must(account.Network(t.Context()))
	keystone := &gophercloud.ServiceClient{ProviderClient: client.ProviderClient, Endpoint: must(account.Auth()).URL + "/"}
	user := must(tokens.Get(t.Context(), keystone, client.TokenID).ExtractUser())
	made := must(applicationcredentials.Create(t.Context(), keystone, user.ID, applicationcredentials.CreateOpts{Name: key}).Extract())
	secrets[key+".application_credential_id"], secrets[key+".application_credential_secret"] = made.ID, made.Secret
}

func testCredentials(t *testing.T, member *cloud.Cloud) {
	ctx := t.Context()
	secrets := map[string]string{"credentials.gone.application_credential_id": "0", "credentials.gone.application_credential_secret": "hunter2"}
	storeCredential(t, member, secrets, "openstack")
	storeCredential(t, member, secrets, "credentials.gpu")
	storeCredential(t, cloud.New(api.OpenStack{Cloud: "lab-admin"}, "", func(string) string { return "" }), secrets, "credentials.other")
	c := cloud.New(api.OpenStack{}, "", func(key string) string { return secrets[key] })

	gpu := c.As("gpu")
	for path, client := range map[string]*gophercloud.ServiceClient{
		"servers": must(gpu.Compute(ctx)), "ports": must(gpu.Network(ctx)), "volumes": must(gpu.Volume(ctx)),
		"images": must(gpu.Image(ctx)), "lbaas/loadbalancers": must(gpu.LoadBalancer(ctx)),
	} {
		must(client.Get(ctx, client.ServiceURL(path), nil, nil))
		_, err := client.Get(ctx, client.ServiceURL(path, "absent"), nil, nil)
		wantError(t, err, "absent")
		if !cloud.IsNotFound(err) || !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			t.Errorf("%s: %v is no 404", path, err)
		}
	}
	for name, want := range map[string]string{
		"other":   "make the application credential in the cluster's project",
		"gone":    "secrets set credentials.gone.application_credential_id",
		"missing": "has no entry credentials.missing",
	} {
		_, err := c.As(name).Compute(ctx)
		wantError(t, err, want)
		if cloud.IsNotFound(err) {
			t.Errorf("%s: a failed login passes for something absent", name)
		}
	}
}

func testUserData(t *testing.T, member *cloud.Cloud) {
	nova := must(member.Compute(t.Context()))
	for _, size := range []int{3, 10000} {
		data := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("secret"), size))
		request := map[string]any{"name": "a", "flavorRef": "a", "networks": "none", "user_data": data}
		if size == 3 {
			request["colour"] = "red"
		}
		_, err := nova.Post(t.Context(), nova.ServiceURL("servers"), map[string]any{"server": request}, nil, nil)
		wantError(t, err, "Nova answered 400: Invalid input")
		if strings.Contains(fmt.Sprint(err), data[:8]) {
			t.Errorf("the error has user data: %v", err)
		}
	}
}

func testImages(t *testing.T, member *cloud.Cloud, lab *labtest.Lab) {
	ctx, content := t.Context(), bytes.Repeat([]byte("talos"), 1<<18)
	var downloads atomic.Int32
	var duringDownload atomic.Pointer[func()]
	factory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		if f := duringDownload.Swap(nil); f != nil {
			(*f)()
		}
		switch strings.Split(r.URL.Path, "/")[2] {
		case "unknown":
			http.Error(w, "no such schematic", http.StatusNotFound)
		case "short":
			w.Header().Set("Content-Length", strconv.Itoa(2*len(content)))
			fallthrough
		default:
			_, _ = w.Write(content)
		}
	}))
	defer factory.Close()
	source := func(schematic string) cluster.Image {
		return cluster.Image{Factory: factory.URL, Version: "v1.12.6", Schematic: schematic}
	}
	store, neighbour := New(member, cluster.Owner{Cluster: "prod", Identity: "aa"}), New(member, cluster.Owner{Cluster: "prod", Identity: "bb"})
	wantImages := func(s *Store, want ...string) {
		t.Helper()
		var got []string
		for _, i := range must(s.List(ctx)) {
			got = append(got, fmt.Sprint(i.Schematic, " ", i.Active))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("images %q, want %q", got, want)
		}
	}

	// Killed runs left an empty image, and one that Glance took for complete.
	glance := must(member.Image(ctx))
	must(images.Create(ctx, glance, store.createOptions(source("a"))).Extract())
	cut := must(images.Create(ctx, glance, store.createOptions(source("a"))).Extract())
	must(0, imagedata.Upload(ctx, glance, cut.ID, bytes.NewReader(content[:100])).ExtractErr())
	wantImages(store, "a false", "a false")
	must(store.Ensure(ctx, source("a")))
	wantImages(store, "a true")
	stored := must(images.Get(ctx, glance, must(store.Ensure(ctx, source("a")))).Extract())
	if downloads.Load() != 1 || stored.SizeBytes != int64(len(content)) || stored.Properties["hw_qemu_guest_agent"] != "yes" {
		t.Errorf("after %d downloads: %+v", downloads.Load(), stored)
	}

	_, err := store.Ensure(ctx, source("short"))
	wantError(t, err, "openstack-amd64.qcow2: unexpected EOF")
	_, err = store.Ensure(ctx, source("unknown"))
	wantError(t, err, "404 Not Found: no such schematic")
	wantImages(store, "a true")

	duringDownload.Store(new(func() { lab.Fault("expire-tokens") }))
	inUse := must(store.Ensure(ctx, source("b")))
	lab.Fault("fail-requests", "15")
	must(store.Ensure(ctx, source("c")))
	must(neighbour.Ensure(ctx, source("c")))
	wantImages(store, "a true", "b true", "c true")
	must(0, store.Prune(ctx, []cluster.Image{source("a")}, []string{inUse}))
	wantImages(store, "a true", "b true")
	must(0, store.Prune(ctx, nil, nil))
	wantImages(store)
	wantImages(neighbour, "c true")
	lab.Fault("clear")
}
