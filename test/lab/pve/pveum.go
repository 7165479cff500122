package pve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// A userCommand is one command of pveum or pvesm.
type userCommand struct {
	words, args string
	options     params
	run         func(config) (string, error)
}

var (
	userID  = format(`[^\s:/!]+@[A-Za-z][\w.-]+`, "value does not look like a valid user name")
	aclPath = whole(`/|/(access|nodes|storage)(/[\w.-]+)?|/pool(/[\w.-]+){0,3}|/vms(/[1-9]\d{2,})?|/mapping(/[\w.-]+){0,2}|` +
		`/sdn(/(controllers|dns|ipams|fabrics)(/[\w.-]+)?|/zones(/[\w.-]+(/[\w.-]+(/[1-9]\d{0,3})?)?)?)?`)
)

func (s *Server) userCommands() []userCommand {
	role := params{"roleid": format(`[\w.-]+`, "role name contains invalid characters"), "privs": listOf(param{check: func(p string) string {
		if slices.Contains(privilegesOf(s.opts.Version), p) {
			return ""
		}
		return fmt.Sprintf("invalid format - invalid privilege '%s'", p)
	}})}
	acl := params{"path": text, "roles": text.required(), "users": listOf(userID), "tokens": text, "propagate": toggle}
	return []userCommand{
		{"pveum role add", "roleid", role, s.addRole},
		{"pveum role modify", "roleid", role.with("append", toggle.requires("privs")), s.modifyRole},
		{"pveum user add", "userid", params{"userid": userID}.with("comment email firstname lastname", text), s.addUser},
		{"pveum user token add", "userid tokenid", params{
			"userid": userID, "tokenid": pattern(`[A-Za-z][\w.-]+`), "privsep": toggle, "comment": text, "expire": enum("0"), "output-format": enum("text json json-pretty"),
		}, s.addToken},
		{"pveum acl modify", "path", acl, func(v config) (string, error) { return "", s.changeACL(v, false) }},
		{"pveum acl delete", "path", acl, func(v config) (string, error) { return "", s.changeACL(v, true) }},
		{"pveum pool add", "poolid", params{"poolid": poolID, "comment": text}, s.addPool},
		{"pveum pool modify", "poolid", params{"poolid": poolID, "vms": listOf(vmID)}.with("delete allow-move", boolean), s.modifyPool},
		{"pvesm add", "type storage", params{"type": enum("dir"), "storage": storageID, "path": text.required(), "content": listOf(enum(contentTypes)), "nodes": listOf(dnsName)}, s.addStorage},
		{"pvesm set", "storage", params{"storage": storageID, "content": listOf(enum(contentTypes)), "nodes": listOf(dnsName)}, s.setStorage},
	}
}

// RunAsRoot runs pveum or pvesm on a host, and returns what it prints.
func (s *Server) RunAsRoot(words []string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var known []string
	for _, command := range s.userCommands() {
		known = append(known, command.words)
		if name := strings.Fields(command.words); slices.Equal(name, words[:min(len(name), len(words))]) {
			values, err := command.parse(words[len(name):])
			if err != nil {
				return "", err
			}
			return command.run(values)
		}
	}
	return "", fmt.Errorf("unknown command '%s'\nhint: the lab has %s", strings.Join(words, " "), strings.Join(known, ", "))
}

// parse reads options as Perl's Getopt::Long does: with one dash or two, and cut to any unambiguous prefix.
func (u userCommand) parse(words []string) (config, error) {
	values, args := config{}, strings.Fields(u.args)
	for i := 0; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") {
			if len(args) == 0 {
				return nil, die("400 too many arguments")
			}
			values[args[0]], args = words[i], args[1:]
			continue
		}
		given, value, hasValue := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		names := slices.DeleteFunc(slices.Collect(maps.Keys(u.options)), func(name string) bool {
			return !strings.HasPrefix(name, given) || slices.Contains(strings.Fields(u.args), name)
		})
		switch {
		case len(names) != 1:
			return nil, die("Unknown option: %s\n400 unable to parse option", given)
		case hasValue:
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			i++
			value = words[i]
		case slices.Contains([]string{"privsep", "propagate", "append", "delete", "allow-move"}, names[0]):
			value = "1"
		default:
			return nil, die("Option %s requires an argument", given)
		}
		values[names[0]] = strings.TrimPrefix(values[names[0]]+","+value, ",")
	}
	if len(args) > 0 {
		return nil, die("400 not enough arguments")
	}
	if problems := u.options.verify(values); len(problems) > 0 {
		return nil, badParams(problems)
	}
	return values, nil
}

func isBuiltIn(role string) bool {
	return role == "Administrator" || role == "NoAccess" || strings.HasPrefix(strings.ToUpper(role), "PVE")
}

func (s *Server) addRole(v config) (string, error) {
	if _, exists := s.accounts.roles[v["roleid"]]; exists {
		return "", die("create role failed: role '%s' already exists", v["roleid"])
	}
	if isBuiltIn(v["roleid"]) {
		return "", badParam("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	}
	s.accounts.roles[v["roleid"]] = splitList(v["privs"])
	return "", nil
}

func (s *Server) modifyRole(v config) (string, error) {
	old, exists := s.accounts.roles[v["roleid"]]
	switch {
	case !exists:
		return "", die("update role failed: role '%s' does not exist", v["roleid"])
	case isBuiltIn(v["roleid"]):
		return "", die("auto-generated role '%s' cannot be modified", v["roleid"])
	case !isOn(v["append"]):
		old = nil
	}
	s.accounts.roles[v["roleid"]] = append(old, splitList(v["privs"])...)
	return "", nil
}

func (s *Server) addUser(v config) (string, error) {
	if s.accounts.users[v["userid"]] {
		return "", die("create user failed: user '%s' already exists", v["userid"])
	}
	s.accounts.users[v["userid"]] = true
	return "", nil
}

func (s *Server) addToken(v config) (string, error) {
	token := Token{ID: v["userid"] + "!" + v["tokenid"], Secret: uuid.NewString(), inherits: !isOn(cmp.Or(v["privsep"], "1"))}
	if !s.accounts.users[v["userid"]] {
		return "", die("no such user ('%s')", v["userid"])
	}
	if _, exists := s.accounts.tokens[token.ID]; exists {
		return "", badParam("tokenid", "Token already exists.")
	}
	s.accounts.tokens[token.ID] = token
	info := fmt.Sprintf(`{"privsep":"%d"}`, bit(!token.inherits))
	if strings.HasPrefix(v["output-format"], "json") {
		data, err := json.Marshal(object{"full-tokenid": token.ID, "info": json.RawMessage(info), "value": token.Secret})
		return string(data) + "\n", err
	}
	width := max(len(token.ID), len(token.Secret))
	rule := func(left, line, cross, right string) string {
		return left + strings.Repeat(line, 14) + cross + strings.Repeat(line, width+2) + right + "\n"
	}
	row := func(key, value string) string { return fmt.Sprintf("│ %-12s │ %-*s │\n", key, width, value) }
	rows := []string{row("full-tokenid", token.ID), row("info", info), row("value", token.Secret)}
	return rule("┌", "─", "┬", "┐") + row("key", "value") + rule("╞", "═", "╪", "╡") +
		strings.Join(rows, rule("├", "─", "┼", "┤")) + rule("└", "─", "┴", "┘"), nil
}

func (s *Server) changeACL(v config, remove bool) error {
	at, users, tokens := "/"+strings.Join(segments(v["path"]), "/"), splitList(v["users"]), splitList(v["tokens"])
	if len(users)+len(tokens) == 0 {
		return badParam("users", "either 'users', 'groups' or 'tokens' is required.")
	}
	if !aclPath.MatchString(at) {
		return badParam("path", "invalid ACL path '%s'", v["path"])
	}
	for _, role := range splitList(v["roles"]) {
		if _, exists := s.accounts.roles[role]; !exists {
			return die("ACL update failed: role '%s' does not exist", role)
		}
	}
	for _, user := range users {
		if !s.accounts.users[user] {
			return die("ACL update failed: user '%s' does not exist", user)
		}
	}
	for _, id := range tokens {
		if _, exists := s.accounts.tokens[id]; !exists {
			return die("ACL update failed: no such token '%s'", id)
		}
	}
	for _, subject := range slices.Concat(users, tokens) {
		for _, role := range splitList(v["roles"]) {
			if remove {
				delete(s.accounts.acl[aclKey{at, subject}], role)
			} else {
				s.accounts.grant(aclKey{at, subject}, role, isOn(cmp.Or(v["propagate"], "1")))
			}
		}
	}
	return nil
}
