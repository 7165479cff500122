package talos

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	httpProxy  = "http_proxy"
	httpsProxy = "https_proxy"
	noProxy    = "no_proxy"

	metadataAddress = "169.254.169.254"
)

// CheckProxies returns what is wrong with the proxy entries that pools name. It quotes no value.
func (r *Renderer) CheckProxies() error {
	var faults []error
	for _, pool := range r.Cluster.Pools() {
		if _, err := r.proxyEntry(pool); err != nil {
			faults = append(faults, fmt.Errorf("pool %s: %w", pool.Name, err))
		}
	}
	return errors.Join(faults...)
}

// proxyVariables returns a pool's environment, in which the cluster's own addresses bypass the proxy.
func (r *Renderer) proxyVariables(pool *api.Pool, n *v1alpha1.ClusterNetworkConfig) (map[string]string, error) {
	variables, err := r.proxyEntry(pool)
	if variables == nil {
		return nil, err
	}
	direct := slices.Concat([]string{"localhost", "127.0.0.1", r.Cluster.Network.CIDR.String()}, n.PodSubnet, n.ServiceSubnet, []string{".svc", "." + n.DNSDomain})
	if r.PlatformOf(pool).MetadataService {
		// Talos asks it at each boot, and a proxy would answer for itself.
		direct = append(direct, metadataAddress)
	}
	if own := variables[noProxy]; own != "" {
		direct = append(direct, own)
	}
	variables[noProxy] = strings.Join(direct, ",")
	return variables, nil
}

// proxyEntry returns nil for a pool with no proxy.
func (r *Renderer) proxyEntry(pool *api.Pool) (map[string]string, error) {
	if pool.Proxy == "" {
		return nil, nil
	}
	entry := "proxies." + pool.Proxy
	if r.Credentials == nil {
		mask := fmt.Sprintf("%s (%s)", Redacted, entry)
		return map[string]string{httpProxy: mask, httpsProxy: mask, noProxy: mask}, nil
	}
	variables := map[string]string{}
	var direct []string
	for _, key := range slices.Sorted(maps.Keys(r.Credentials)) {
		name, ours := strings.CutPrefix(key, entry+".")
		value := strings.TrimSpace(r.Credentials[key])
		switch {
		case !ours || value == "":
		case name == noProxy || strings.HasPrefix(name, noProxy+"."): // one string, or a list
			direct = append(direct, value)
		case name != httpProxy && name != httpsProxy:
			return nil, hint.With(fmt.Errorf("the secrets have %s, which is not a proxy setting", key), "rename it to %s, %s or %s with `kubectl pools secrets edit`", httpProxy, httpsProxy, noProxy)
		case !isProxyURL(value):
			return nil, hint.With(fmt.Errorf("the secret %s is not the URL of a proxy", key), "give one such as http://user:password@proxy.example:3128 to `kubectl pools secrets set %s`, with special characters percent-encoded", key)
		default:
			variables[name] = value
		}
	}
	if len(variables) == 0 {
		return nil, hint.With(fmt.Errorf("the secrets have neither %s.%s nor %[1]s.%[3]s", entry, httpsProxy, httpProxy), "give the proxy's URL to `kubectl pools secrets set %s.%s`", entry, httpsProxy)
	}
	variables[noProxy] = strings.Join(direct, ",")
	return variables, nil
}

func isProxyURL(text string) bool {
	if !strings.Contains(text, "://") { // as Go's HTTP client reads it
		text = "http://" + text
	}
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && slices.Contains([]string{"http", "https", "socks5"}, u.Scheme)
}
