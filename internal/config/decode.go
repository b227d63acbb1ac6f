package config

import (
	"encoding"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// maxNodes bounds a file's size once its aliases are expanded.
const maxNodes = 200_000

// A decoder fills a Config from YAML nodes. Unlike the library's own, it goes on after a problem,
// keeps each field's line, and expands variables only once the YAML has been read.
type decoder struct {
	env      func(string) (string, bool)
	dir      string
	lines    map[string]int
	problems models.Problems
	nodes    int
}

type entry struct {
	name, path string
	value      *yaml.Node
}

func (d *decoder) resolve(n *yaml.Node) *yaml.Node {
	d.nodes++
	if d.nodes == maxNodes {
		d.problems.Add("", "the file has more than %d values once its aliases are expanded", maxNodes)
	}
	switch {
	case d.nodes >= maxNodes:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	case n.Kind == yaml.AliasNode:
		return n.Alias
	default:
		return n
	}
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func (d *decoder) decode(n *yaml.Node, into reflect.Value, path string) {
	n = d.resolve(n)
	if isNull(n) {
		return
	}
	_, isText := into.Addr().Interface().(encoding.TextUnmarshaler)
	specs, isModels := into.Addr().Interface().(*Models)
	switch kind := into.Kind(); {
	case isModels:
		d.decodeModels(n, specs, path)
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		if on, err := parseBool(n.Value); err != nil {
			d.decode(n, into.Elem(), path)
		} else if !on { // "tls: true" is a section of defaults
			into.SetZero()
		}
	case kind == reflect.Struct && !isText, n.Kind == yaml.MappingNode && into.Type() == reflect.TypeFor[catalog.Purge]():
		d.decodeFields(n, into, path)
	case kind == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, e := range d.entries(n, path) {
			value := reflect.New(into.Type().Elem()).Elem()
			d.decode(e.value, value, e.path)
			into.SetMapIndex(reflect.ValueOf(e.name), value)
		}
	case kind == reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n}
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			itemPath := fmt.Sprintf("%s.%d", path, i)
			d.lines[itemPath] = item.Line
			d.decode(item, into.Index(i), itemPath)
		}
	case n.Kind != yaml.ScalarNode:
		d.problems.Add(path, "must be one value; if it starts with { or [, put it in quotes")
	default:
		if err := d.decodeScalar(n.Value, into); err != nil {
			d.problems.Add(path, "%v", err)
		}
	}
}

// entries lists a mapping's entries, those of its << merges last.
func (d *decoder) entries(n *yaml.Node, path string) []entry {
	if n.Kind != yaml.MappingNode {
		d.problems.Add(path, "must be a set of fields, each as \"name: value\" on an indented line, with a plain space after the colon")
		return nil
	}
	var entries []entry
	seen := map[string]bool{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		from := d.resolve(queue[0])
		if from.Kind == yaml.SequenceNode {
			queue = append(queue, from.Content...)
			continue
		}
		for pair := range slices.Chunk(from.Content, 2) {
			e := entry{pair[0].Value, strings.TrimPrefix(path+"."+pair[0].Value, "."), pair[1]}
			switch {
			case e.name == "<<":
				queue = append(queue, e.value)
			case !seen[strings.ToLower(e.name)]:
				seen[strings.ToLower(e.name)] = true
				d.lines[e.path] = pair[0].Line
				entries = append(entries, e)
			case from == n && len(queue) > 0 && queue[0] == n:
				d.problems.Add(e.path, "is given again on line %d; keep one", pair[0].Line)
			}
		}
	}
	return entries
}

// decodeFields returns the names of the fields that were given.
func (d *decoder) decodeFields(n *yaml.Node, into reflect.Value, path string) (given []string) {
	var names []string
	fields := map[string]reflect.StructField{}
	for field := range into.Type().Fields() {
		if name := field.Tag.Get("yaml"); name != "" && name != "-" {
			names = append(names, name)
			fields[name] = field
		}
	}
	for _, e := range d.entries(n, path) {
		name := normalize(e.name)
		field, known := fields[name]
		if !known {
			if !strings.HasPrefix(name, "x_") { // as in Compose files, x-fields hold anchors
				d.problems.Add(e.path, "%s", models.Unknown("field", e.name, names))
			}
			continue
		}
		fieldPath := strings.TrimPrefix(path+"."+name, ".")
		value := into.FieldByIndex(field.Index)
		d.lines[fieldPath] = d.lines[e.path]
		d.decode(e.value, value, fieldPath)
		if isNull(d.resolve(e.value)) || value.Kind() == reflect.Slice && value.Len() == 0 {
			continue
		}
		given = append(given, name)
		if choices := strings.Fields(field.Tag.Get("oneof")); len(choices) > 0 {
			value.SetString(normalize(value.String()))
			if !slices.Contains(choices, value.String()) {
				d.problems.Add(fieldPath, "%s The choices are %s", models.Unknown(name, value.String(), choices), strings.Join(choices, ", "))
			}
		}
	}
	return given
}

func normalize(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

var modelName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,63}$`)

func (d *decoder) decodeModels(n *yaml.Node, specs *Models, path string) {
	for _, e := range d.entries(n, path) {
		if !modelName.MatchString(e.name) {
			d.problems.Add(e.path, "a model's name is up to 64 letters, digits, dots, dashes and underscores")
		}
		spec := catalog.Spec{Name: e.name}
		spec.Complete(d.decodeFields(d.resolve(e.value), reflect.ValueOf(&spec).Elem(), e.path), &d.problems)
		*specs = append(*specs, spec)
	}
}

func (d *decoder) decodeScalar(text string, into reflect.Value) error {
	_, isURL := into.Interface().(URL)
	text, err := expand(text, isURL, d.env)
	if err != nil {
		return err
	}
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *Path:
		*target = Path(text)
		if !filepath.IsAbs(text) {
			*target = Path(filepath.Join(d.dir, text))
		}
	case *bool:
		*target, err = parseBool(text)
	case *int:
		*target, err = parseCount(text)
	default:
		into.SetString(text)
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch normalize(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number; write digits only", text)
	}
	return int(n), nil
}
