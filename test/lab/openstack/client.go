package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// Each is a user and its project.
const adminName, memberName = "admin", "demo"

// The member's password is no ordinary word, so that tests can search for it.
var passwords = map[string]string{adminName: "admin", memberName: "demo-7c41e09b"}

type object = map[string]any

// A client is how the lab itself calls the services.
type client struct {
	ctx      context.Context
	provider *gophercloud.ProviderClient
	address  netip.Addr
	project  string
}

// newTransport uses each connection once: some services follow a 204 with an empty chunk, which would spoil the next answer.
func newTransport() *http.Transport { return &http.Transport{DisableKeepAlives: true} }

func (c *Cloud) login(name string) (*client, error) {
	k := &client{ctx: c.ctx, address: c.internal()}
	var err error
	if k.provider, err = openstack.NewClient(k.url(keystone, "/")); err != nil {
		return nil, err
	}
	k.provider.HTTPClient = http.Client{Transport: newTransport(), Timeout: time.Minute}
	if err := openstack.AuthenticateV3(c.ctx, k.provider, &gophercloud.AuthOptions{
		Username: name, Password: passwords[name], TenantName: name, DomainID: "default", AllowReauth: true,
	}, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}
	project, err := k.provider.GetAuthResult().(tokens.CreateResult).ExtractProject()
	if err != nil {
		return nil, err
	}
	k.project = project.ID
	return k, nil
}

func (k *client) url(s service, path string) string {
	return "http://" + netip.AddrPortFrom(k.address, s.Port).String() + strings.Replace(s.Path, "%(project_id)s", k.project, 1) + path
}

// call sends JSON, or the bytes of a reader, and decodes the answer unless that is nil.
func (k *client) call(method string, s service, path string, body, answer any) error {
	data, err := k.request(method, k.url(s, path), body)
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

func (k *client) request(method, url string, body any) ([]byte, error) {
	opts := &gophercloud.RequestOpts{
		JSONBody: body, KeepResponseBody: true, MoreHeaders: map[string]string{"X-OpenStack-Nova-API-Version": "2.67"},
		OkCodes: []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent},
	}
	if raw, ok := body.(io.Reader); ok {
		opts.JSONBody, opts.RawBody, opts.MoreHeaders["Content-Type"] = nil, raw, "application/octet-stream"
	}
	response, err := k.provider.Request(k.ctx, method, url, opts)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// create posts an object under its kind, and returns its id.
func (k *client) create(s service, path, kind string, fields object) (string, error) {
	var answer map[string]struct{ ID any }
	err := k.call(http.MethodPost, s, path, object{kind: fields}, &answer)
	return fmt.Sprint(answer[kind].ID), err
}

// list reads the items under a key from all pages.
func list[T any](k *client, s service, path, key string) ([]T, error) {
	var all []T
	for url := k.url(s, path); url != ""; {
		data, err := k.request(http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		var page map[string]json.RawMessage
		var items []T
		var links []struct{ Rel, Href string }
		err = json.Unmarshal(data, &page)
		field := func(name string, into any) {
			if page[name] != nil {
				err = errors.Join(err, json.Unmarshal(page[name], into))
			}
		}
		field(key, &items)
		field(key+"_links", &links)
		// Glance gives a path in place of links.
		url = ""
		if field("next", &url); url != "" {
			url = k.url(s, url)
		}
		if err != nil {
			return nil, err
		}
		for _, link := range links {
			if link.Rel == "next" {
				url = link.Href
			}
		}
		all = append(all, items...)
	}
	return all, nil
}
