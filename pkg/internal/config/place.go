package config

import (
	"cmp"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A position counts lines and characters from 1.
type position struct{ line, column int }

func positionOf(n *yaml.Node) position { return position{n.Line, n.Column} }

func (p position) String() string { return fmt.Sprintf("%s:%d:%d", FileName, p.line, p.column) }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.line, other.line), cmp.Compare(p.column, other.column))
}

// A place is a key or list item of the file. The decoder leaves a tree of them, from which the checks
// learn what the file said, as against what is merely zero, and where it said so.
type place struct {
	position position
	parent   *place
	children map[string]*place
	name     string
	isItem   bool
	isLabel  bool // its value is any text that the user likes
	present  bool // the file gives it a value
	faulted  bool // an error is on record
}

// at returns the place below p. One that the file leaves out has its nearest parent's position.
func (p *place) at(path ...string) *place {
	for _, name := range path {
		child := p.children[name]
		if child == nil {
			child = &place{position: p.position, parent: p, name: name}
		}
		p = child
	}
	return p
}

func (p *place) item(index int) *place { return p.at(strconv.Itoa(index)) }

func (p *place) add(name string, n *yaml.Node) *place {
	if p.children == nil {
		p.children = map[string]*place{}
	}
	child := &place{position: positionOf(n), parent: p, name: name}
	p.children[name] = child
	return child
}

// usable reports whether the file gives a value here and nothing is known to be wrong with it.
func (p *place) usable() bool { return p.present && !p.spoiled() }

// attempted reports whether the file gives a value here, or has misspelt the key.
func (p *place) attempted() bool { return p.present || p.faulted }

// spoiled reports whether p or something that holds it has an error.
func (p *place) spoiled() bool {
	return p.faulted || p.parent != nil && p.parent.spoiled()
}

// path returns a name such as workers.gpu.taints[0].
func (p *place) path() string {
	if p.parent == nil {
		return ""
	}
	above, name := p.parent.path(), p.name
	if !showable(name) {
		name = "(key)"
	}
	switch {
	case p.isItem:
		return above + "[" + name + "]"
	case above == "":
		return name
	}
	return above + "." + name
}
