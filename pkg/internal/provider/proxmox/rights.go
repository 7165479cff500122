package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// agentPrivilege lets a token ask a guest for its address, in that major version of Proxmox VE.
func agentPrivilege(major int) string {
	if major < 9 {
		return "VM.Monitor"
	}
	return "VM.GuestAgent.Audit"
}

// grants are sorted privileges by ACL path.
type grants map[string][]string

func (g grants) add(path string, privileges ...string) {
	g[path] = slices.Compact(slices.Sorted(slices.Values(append(privileges, g[path]...))))
}

// grantsFor is the table of what a token needs: the cluster's own (account ""), or that of some of the pools.
func (p *Provider) grantsFor(account string, pools []*api.Pool, major int) grants {
	pools = slices.DeleteFunc(slices.Clone(pools), func(pool *api.Pool) bool { return account != "" && pool.Credentials != account })
	g := grants{}
	g.add(p.vmsPath(), p.sightPrivileges()...)
	g.add(p.vmsPath(), "VM.Allocate", "VM.PowerMgmt",
		"VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Disk", "VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options")
	// On version 8 this privilege is root in every guest with an agent.
	if p.settings.Network.SDN == nil && slices.ContainsFunc(pools, usesDHCP) {
		g.add(p.vmsPath(), agentPrivilege(major))
	}
	g.add("/storage/"+p.settings.ISOStorage, "Datastore.Audit")
	g.add("/storage/"+p.settings.CIDataStorage, "Datastore.Audit", "Datastore.AllocateTemplate", "Datastore.Allocate")
	for _, pool := range pools {
		// The cluster's token plans for every pool, so it must see what the others use.
		disks, devices := []string{"Datastore.Audit"}, "Mapping.Audit"
		if pool.Credentials == account {
			disks, devices = append(disks, "Datastore.AllocateSpace"), "Mapping.Use"
		}
		for _, d := range p.disksOf(pool) {
			g.add("/storage/"+d.storage, disks...)
		}
		for _, mapping := range pool.PCIDevices {
			g.add("/mapping/pci/"+mapping, devices)
		}
	}
	for _, n := range p.allNICs(pools) {
		if path := p.pathOf(n); path != "" {
			g.add(path, "SDN.Use")
		}
	}
	if account != "" {
		return g
	}
	g.add("/storage/"+p.settings.ISOStorage, "Datastore.AllocateTemplate", "Datastore.Allocate")
	p.addNetworkGrants(g)
	if len(p.settings.Nodes) == 0 {
		g.add("/nodes", "Sys.Audit", "Sys.AccessNetwork")
	}
	for _, host := range p.settings.Nodes {
		g.add("/nodes/"+host, "Sys.Audit", "Sys.AccessNetwork")
	}
	return g
}

func usesDHCP(pool *api.Pool) bool {
	return !pool.Addresses.IsValid() && !pool.IsListed() && !pool.External
}

// An account is a token and what it may do.
type account struct {
	tokenID string
	// fault says why the token cannot be used at all.
	fault error
	// held tells, for each path that was asked about, the privileges and whether they reach further down.
	held map[string]map[string]scalar
}

// rights are what Observe learns of the server's version and of the tokens, by their name under credentials.
type rights struct {
	major    int
	accounts map[string]*account
}

// majorVersion returns that of Proxmox VE, if it is supported.
func (p *Provider) majorVersion(ctx context.Context) (int, error) {
	var server struct{ Version string }
	if err := p.api.get(ctx, "/version", &server); err != nil {
		return 0, err
	}
	var major, minor int
	if _, _ = fmt.Sscanf(server.Version, "%d.%d", &major, &minor); major < 8 || major == 8 && minor < 4 {
		return 0, hint.With(fmt.Errorf("version %q of Proxmox VE is not supported", server.Version), "upgrade it to 8.4 or later")
	}
	return major, nil
}

func (p *Provider) readRights(ctx context.Context, major int) (rights, error) {
	r := rights{major: major, accounts: map[string]*account{"": nil}}
	for _, pool := range p.pools {
		r.accounts[pool.Credentials] = nil
	}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for name := range r.accounts {
		ctx, a := withAccount(ctx, name), &account{held: map[string]map[string]scalar{}}
		r.accounts[name] = a
		conn, err := p.api.connection(ctx)
		a.fault = err
		if err != nil {
			continue
		}
		a.tokenID = conn.token.id
		for path := range p.grantsFor(name, p.pools, r.major) {
			reads.Go(func() error {
				var answer map[string]map[string]scalar
				err := p.api.get(ctx, "/access/permissions?path="+url.QueryEscape(path), &answer)
				mu.Lock()
				defer mu.Unlock()
				a.held[path] = answer[path]
				if name != "" && hasStatus(err, http.StatusUnauthorized) {
					a.fault, err = err, nil
				}
				return err
			})
		}
	}
	return r, reads.Wait()
}

// lacks returns those of the privileges that the token does not have on the path.
func (a *account) lacks(path string, privileges []string) []string {
	held, asked := a.held[path]
	if !asked {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(privileges), func(privilege string) bool {
		propagates, granted := held[privilege]
		if _, uses := held["Mapping.Use"]; uses && privilege == "Mapping.Audit" {
			return true
		}
		return granted && (propagates.bool() || path != "/vms" && path != "/nodes")
	})
}

// shortfalls says what the token lacks, path by path, with the commands that grant it.
func (a *account) shortfalls(needed grants) (reasons []string) {
	if a.fault != nil {
		return []string{a.fault.Error()}
	}
	user, _, _ := strings.Cut(a.tokenID, "!")
	for _, path := range slices.Sorted(maps.Keys(needed)) {
		missing := a.lacks(path, needed[path])
		if len(missing) == 0 {
			continue
		}
		// An ACL entry hides the inherited ones, so the role has all that the path needs. It is named after
		// its privileges, so if it exists already it is the right one.
		privileges := strings.Join(a.roleFor(path, needed), ",")
		role, first := "Pools-"+shortDigest(privileges), ""
		if pool, is := strings.CutPrefix(path, "/pool/"); is {
			first = "pveum pool add " + pool + "; "
		}
		reasons = append(reasons, fmt.Sprintf("the API token %s lacks %s on %s\n"+
			"hint: run `%spveum role add %s --privs %s; pveum acl modify %s --roles %s --users %s --tokens %s`",
			a.tokenID, strings.Join(missing, ", "), path, first, role, privileges, path, role, shellWord(user), shellWord(a.tokenID)))
	}
	return reasons
}

// roleFor adds to what a path needs what the paths below it have so far inherited through it.
func (a *account) roleFor(path string, needed grants) []string {
	role := grants{path: needed[path]}
	for below, privileges := range needed {
		if strings.HasPrefix(below, strings.TrimSuffix(path, "/")+"/") {
			role.add(path, slices.DeleteFunc(slices.Clone(privileges), func(privilege string) bool { return !a.held[path][privilege].bool() })...)
		}
	}
	return role[path]
}

func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// checkRights refuses for every privilege that the pools in use need and their tokens lack.
func (p *Provider) checkRights(r rights, inUse map[string]bool) (refusals []cluster.Refusal) {
	pools := slices.DeleteFunc(slices.Clone(p.pools), func(pool *api.Pool) bool { return !inUse[pool.Name] })
	if a := r.accounts[""]; a != nil {
		for _, reason := range a.shortfalls(p.grantsFor("", pools, r.major)) {
			refusals = append(refusals, cluster.Refusal{Reason: reason})
		}
	}
	for _, pool := range pools {
		if a := r.accounts[pool.Credentials]; a != nil && pool.Credentials != "" {
			for _, reason := range a.shortfalls(p.grantsFor(pool.Credentials, []*api.Pool{pool}, r.major)) {
				refusals = append(refusals, cluster.Refusal{Pool: pool.Name, Reason: "pool " + pool.Name + ": " + reason})
			}
		}
	}
	return refusals
}

// explainDenial replaces an error that comes from one missing privilege by the list of them all.
func (p *Provider) explainDenial(err error, r rights) error {
	if !errors.Is(err, errBlind) && !hasStatus(err, http.StatusForbidden) {
		return err
	}
	inUse := map[string]bool{}
	for _, pool := range p.pools {
		inUse[pool.Name] = pool.Count > 0
	}
	var reasons []error
	for _, refusal := range p.checkRights(r, inUse) {
		reasons = append(reasons, errors.New(refusal.Reason))
	}
	return cmp.Or(errors.Join(reasons...), err)
}
