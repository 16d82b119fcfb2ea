package config

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reprise-mq/reprise/internal/duration"
)

// Aliases let a small file stand for a huge one, or for an endless one.
const (
	maxValues     = 500_000
	maxMergeDepth = 20
)

// decoder fills structs from a YAML tree by their yaml tags. The library's own
// decoder cannot expand variables after parsing, which is what keeps their
// values from being read as YAML, and it forgets where each key stood.
//
// A field tagged range:"positive" refuses an explicit 0, which would otherwise
// turn into its default, and one tagged blank:"refuse" a key without a value.
// A struct's Validate method is called once it is filled.
type decoder struct {
	getenv func(string) string
	values int
	// enclosing are the structs being filled, outermost first.
	enclosing []section
}

type section struct {
	path string
	kind reflect.Type
}

func decode(top place, data []byte, getenv func(string) string, into any) {
	documents := yaml.NewDecoder(bytes.NewReader(data))
	found := false
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			explainSyntax(top, data, err)
			return
		case isNull(document.Content[0]):
		case found:
			top.foundAt(document.Line).failf("a second document starts here: remove the --- line and join the two")
			return
		default:
			found = true
			(&decoder{getenv: getenv}).value(top.foundAt(document.Content[0].Line), document.Content[0], reflect.ValueOf(into).Elem())
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// spend reports whether another value fits in the budget.
func (d *decoder) spend(at place) bool {
	if d.values++; d.values == maxValues {
		at.failf("with its aliases written out, the file has more than %d values", maxValues)
	}
	return d.values < maxValues
}

// shorthand is a section that can also be written as one word.
type shorthand interface{ setShorthand(text string) }

func (d *decoder) value(at place, node *yaml.Node, into reflect.Value) {
	if node = resolve(node); !d.spend(at) || isNull(node) {
		return
	}
	short, hasShorthand := into.Addr().Interface().(shorthand)
	switch {
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.value(at, node, into.Elem())
	case hasShorthand && node.Kind == yaml.ScalarNode:
		if text, ok := d.text(at, node); ok {
			short.setShorthand(text)
		}
	case into.Kind() == reflect.Struct:
		d.structure(at, node, into)
	case into.Kind() == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, entry := range d.entries(at, node, 0) {
			element := reflect.New(into.Type().Elem()).Elem()
			d.value(at.key(entry.key.Value).foundAt(entry.key.Line), entry.value, element)
			into.SetMapIndex(reflect.ValueOf(entry.key.Value), element)
		}
	case into.Kind() == reflect.Slice:
		items := node.Content
		if node.Kind != yaml.SequenceNode {
			items = []*yaml.Node{node}
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			if isNull(item) {
				at.item(i).foundAt(item.Line).failf("this item is empty: fill it in, or remove its dash")
			}
			d.value(at.item(i).foundAt(item.Line), item, into.Index(i))
		}
	default:
		d.scalar(at, node, into)
	}
}

func (d *decoder) structure(at place, node *yaml.Node, into reflect.Value) {
	d.enclosing = append(d.enclosing, section{path: at.path, kind: into.Type()})
	defer func() { d.enclosing = d.enclosing[:len(d.enclosing)-1] }()

	problemsBefore := len(at.problems)
	for _, entry := range d.entries(at, node, 0) {
		field, known := fieldFor(into.Type(), entry.key.Value)
		if !known {
			here := place{report: at.report, path: at.path, line: entry.key.Line}
			here.failf("unknown key %.60q: %s", entry.key.Value, suggest(entry.key.Value, d.enclosing))
			continue
		}
		at, value, problemsSoFar := at.key(entry.key.Value).foundAt(entry.key.Line), into.FieldByIndex(field.Index), len(at.problems)
		d.value(at, entry.value, value)
		if field.Tag.Get("range") == "positive" && value.IsZero() && len(at.problems) == problemsSoFar {
			at.failf("give a value above 0, or leave the key out for its default")
		}
		if field.Tag.Get("blank") == "refuse" && isNull(resolve(entry.value)) {
			at.failf("this is empty: fill it in, or remove the key")
		}
	}
	if filled, ok := into.Addr().Interface().(interface{ Validate() error }); ok && len(at.problems) == problemsBefore {
		at.check(filled.Validate())
	}
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's own keys, then those that "<<" adds to them.
func (d *decoder) entries(at place, node *yaml.Node, depth int) []entry {
	if node.Kind != yaml.MappingNode {
		at.failf("expected settings in the form `key: value`, with a space after the colon")
		return nil
	}
	if depth > maxMergeDepth {
		at.failf("<< is nested more than %d deep, or refers to itself", maxMergeDepth)
		d.values = maxValues
		return nil
	}
	var all, merged []entry
	firstLine := map[string]int{}
	for i := 0; i < len(node.Content) && d.spend(at); i += 2 {
		key, value := resolve(node.Content[i]), resolve(node.Content[i+1])
		switch {
		case key.ShortTag() == "!!merge":
			sources := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				sources = value.Content
			}
			for _, source := range sources {
				if d.spend(at) {
					merged = append(merged, d.entries(at, resolve(source), depth+1)...)
				}
			}
		case firstLine[key.Value] != 0:
			at.key(key.Value).foundAt(key.Line).failf("already given on line %d: keep one of them", firstLine[key.Value])
		default:
			firstLine[key.Value] = key.Line
			all = append(all, entry{key, value})
		}
	}
	for _, e := range merged {
		if firstLine[e.key.Value] == 0 {
			firstLine[e.key.Value] = e.key.Line
			all = append(all, e)
		}
	}
	return all
}

// scalar's refusals quote the file, never a variable's value, which may be a secret.
func (d *decoder) scalar(at place, node *yaml.Node, into reflect.Value) {
	text, ok := d.text(at, node)
	if !ok {
		return
	}
	var wanted string
	switch word := strings.TrimSpace(text); {
	case into.Type() == reflect.TypeFor[time.Duration]():
		span, err := duration.Parse(word)
		into.SetInt(int64(span))
		ok, wanted = err == nil, "a duration: write a number and a unit (ms, s, m, h, d), such as 30s or 1h30m"
	case into.CanInt():
		number, err := strconv.ParseUint(word, 10, 31)
		into.SetInt(int64(number))
		ok, wanted = err == nil, "a whole number from 0 up, such as 5"
	case into.CanFloat():
		number, err := strconv.ParseFloat(word, 64)
		into.SetFloat(number)
		ok, wanted = err == nil && number >= 0 && !math.IsInf(number, 0), "a number from 0 up, such as 20 or 0.5"
	case into.Kind() == reflect.Bool:
		truth, known := truths[strings.ToLower(word)]
		into.SetBool(truth)
		ok, wanted = known, "true or false"
	default:
		into.SetString(text)
	}
	if !ok {
		at.failf("%.60q is not %s", node.Value, wanted)
	}
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}|\$\{`)

// text expands ${NAME} and ${NAME:-default}; $${ stands for a plain ${. An empty
// variable counts as unset, so that a missing secret cannot switch signing off.
func (d *decoder) text(at place, node *yaml.Node) (string, bool) {
	if node.Kind != yaml.ScalarNode {
		at.failf("expected a single value; if it starts with { or [, put it in quotes")
		return "", false
	}
	problemsBefore := len(at.problems)
	text := variable.ReplaceAllStringFunc(node.Value, func(reference string) string {
		match := variable.FindStringSubmatch(reference)
		name, fallback := match[1], match[2]
		switch {
		case reference == "$${":
			return "${"
		case name == "":
			at.failf("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
		case d.getenv(name) != "":
			return d.getenv(name)
		case fallback == "":
			at.failf("the variable %s is unset or empty: export it, or give a default as ${%s:-default}", name, name)
		}
		return strings.TrimPrefix(fallback, ":-")
	})
	return text, len(at.problems) == problemsBefore
}
