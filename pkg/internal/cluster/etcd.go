package cluster

import (
	"errors"
	"fmt"
	"slices"
)

// Etcd is the membership as a member with a leader reports it.
type Etcd struct {
	Known   bool
	Members []Member
}

// A Member is one member of etcd.
type Member struct {
	ID uint64
	// Name is the node's. It is empty for a member that never started and whose address is no machine's.
	Name    string
	Learner bool
	Healthy bool
}

// Member returns the named member.
func (e Etcd) Member(name string) (Member, bool) {
	i := slices.IndexFunc(e.Members, func(m Member) bool { return m.Name == name })
	if i < 0 {
		return Member{}, false
	}
	return e.Members[i], true
}

// IsHealthyVoter reports whether the named node counts towards quorum.
func (e Etcd) IsHealthyVoter(name string) bool {
	m, _ := e.Member(name)
	return m.Healthy && !m.Learner
}

// Without returns the membership after the named node has left.
func (e Etcd) Without(name string) Etcd {
	e.Members = slices.DeleteFunc(slices.Clone(e.Members), func(m Member) bool { return m.Name == name })
	return e
}

// With returns the membership after the named node has joined or recovered.
func (e Etcd) With(name string) Etcd {
	e = e.Without(name)
	e.Members = append(e.Members, Member{Name: name, Healthy: true})
	return e
}

// CheckJoin returns why etcd would not admit a new member.
func (e Etcd) CheckJoin() error {
	if !e.Known {
		return errors.New("no control plane can list the members of etcd")
	}
	for _, m := range e.Members {
		if m.Healthy && !m.Learner {
			continue
		}
		if m.Name == "" {
			return fmt.Errorf("etcd member %x is not a healthy voter, and no machine's (kubectl pools talosctl -- etcd remove-member %[1]x takes it out)", m.ID)
		}
		return fmt.Errorf("etcd member %s is not a healthy voter", m.Name)
	}
	return nil
}

// CheckLeave returns why the named node must not leave etcd for good.
func (e Etcd) CheckLeave(name string) error {
	if !e.Known {
		return e.CheckJoin()
	}
	if e.IsHealthyVoter(name) {
		rest := e.Without(name)
		if len(rest.Members) == 0 {
			return errors.New("it is the last member of etcd")
		}
		return rest.CheckJoin()
	}
	voters, healthy := 0, 0
	for _, m := range e.Members {
		if m.Name == "" && !m.Learner {
			return fmt.Errorf("etcd member %x has no name, so it may be this node", m.ID)
		}
		if !m.Learner {
			voters++
			if m.Healthy {
				healthy++
			}
		}
	}
	if healthy <= voters/2 {
		return fmt.Errorf("only %d of %d etcd voters are healthy", healthy, voters)
	}
	return nil
}

// CheckRestart returns why the named node must not be down for a while. A lone member may: there is no other way.
func (e Etcd) CheckRestart(name string) error {
	if err := e.Without(name).CheckJoin(); err != nil {
		return err
	}
	if len(e.Members) == 2 && e.IsHealthyVoter(name) {
		return errors.New("etcd has two members, and loses quorum without either")
	}
	return nil
}
