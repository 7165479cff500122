package pve

import (
	"maps"
	"slices"
	"strings"
)

// accounts is the cluster's user config.
type accounts struct {
	roles  map[string][]string
	users  map[string]bool
	tokens map[string]Token
	// acl holds the roles given, and whether each propagates.
	acl map[aclKey]map[string]bool
	// pools are the resource pools, and poolOf has that of each member, by its path.
	pools  map[string]bool
	poolOf map[string]string
}

// An aclKey is a path and a user or token.
type aclKey struct{ path, subject string }

const rootUser = "root@pam"

// privilegesOf lists the privileges that a major version knows.
func privilegesOf(version int) []string {
	return slices.DeleteFunc(Administrator(), func(p string) bool {
		if version < 9 {
			return strings.HasPrefix(p, "VM.GuestAgent.") || p == "VM.Replicate"
		}
		return p == "VM.Monitor"
	})
}

func newAccounts(version int, tokens []Token) accounts {
	all := privilegesOf(version)
	matching := func(expr string) []string {
		re := whole(expr)
		return slices.DeleteFunc(slices.Clone(all), func(p string) bool { return !re.MatchString(p) })
	}
	a := accounts{users: map[string]bool{rootUser: true}, tokens: map[string]Token{}, acl: map[aclKey]map[string]bool{}, roles: map[string][]string{
		"Administrator": all, "NoAccess": nil, "PVEAuditor": matching(`.*\.Audit`), "PVEVMAdmin": matching(`VM\..*`),
		"PVEDatastoreAdmin": matching(`Datastore\..*`), "PVEDatastoreUser": matching(`Datastore\.(AllocateSpace|Audit)`),
		"PVESDNAdmin": matching(`SDN\..*`), "PVESDNUser": matching(`SDN\.(Use|Audit)`), "PVEMappingUser": matching(`Mapping\.(Use|Audit)`),
	}}
	a.pools, a.poolOf = map[string]bool{}, map[string]string{}
	for _, token := range tokens {
		a.users[token.user()], a.tokens[token.ID] = true, token
		for at, granted := range token.Grants {
			role := token.ID + at
			a.roles[role] = slices.DeleteFunc(slices.Clone(granted), func(p string) bool { return !slices.Contains(all, p) })
			a.grant(aclKey{at, token.ID}, role, true)
			a.grant(aclKey{at, token.user()}, role, true)
		}
	}
	return a
}

func (a accounts) grant(key aclKey, role string, propagate bool) {
	if a.acl[key] == nil {
		a.acl[key] = map[string]bool{}
	}
	a.acl[key][role] = propagate
}

// rolesOn walks down to a path. The roles on a deeper path replace those above it.
func (a accounts) rolesOn(at, subject string) map[string]bool {
	if subject == rootUser {
		return map[string]bool{"Administrator": true}
	}
	var roles map[string]bool
	parts := segments(at)
	for depth := range len(parts) + 1 {
		here := maps.Clone(a.acl[aclKey{"/" + strings.Join(parts[:depth], "/"), subject}])
		maps.DeleteFunc(here, func(_ string, propagates bool) bool { return !propagates && depth < len(parts) })
		if len(here) > 0 {
			roles = here
		}
	}
	return roles
}

// holds reports whether a user or token has a privilege on a path. A token never has more than its user.
func (a accounts) holds(subject, at, privilege string) (held, propagates bool) {
	roles := map[string]bool{}
	if pool := a.poolOf[at]; pool != "" {
		for role := range a.rolesOn("/pool/"+pool, subject) {
			roles[role] = false
		}
	}
	maps.Copy(roles, a.rolesOn(at, subject))
	if _, denied := roles["NoAccess"]; !denied {
		for role, flag := range roles {
			if slices.Contains(a.roles[role], privilege) {
				held, propagates = true, propagates || flag
			}
		}
	}
	token, isToken := a.tokens[subject]
	if !isToken {
		return held, propagates
	}
	userHeld, userPropagates := a.holds(token.user(), at, privilege)
	return userHeld && (held || token.inherits), userPropagates && (propagates || token.inherits)
}
