package keys

// A shape describes the strings that a template can give, as a sequence of atoms. It may allow
// more strings than can occur, never fewer.
type shape []atom

// An atom is one byte of a set or, if it repeats, any number of them.
type atom struct {
	bytes   byteSet
	repeats bool
}

type byteSet [4]uint64

func setOf(s string) (set byteSet) {
	for _, c := range []byte(s) {
		set[c/64] |= 1 << (c % 64)
	}
	return set
}

func (s byteSet) has(c byte) bool { return s[c/64]&(1<<(c%64)) != 0 }

func (s byteSet) meets(o byteSet) bool { return s[0]&o[0]|s[1]&o[1]|s[2]&o[2]|s[3]&o[3] != 0 }

func (s byteSet) with(o byteSet) byteSet {
	return byteSet{s[0] | o[0], s[1] | o[1], s[2] | o[2], s[3] | o[3]}
}

func (s byteSet) without(o byteSet) byteSet {
	return byteSet{s[0] &^ o[0], s[1] &^ o[1], s[2] &^ o[2], s[3] &^ o[3]}
}

var (
	anyByte   = byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}
	digits    = setOf("0123456789")
	hexDigits = digits.with(setOf("abcdef"))
	textShape = shape{{anyByte, true}}
	dateShape = fixed("9999-99-99")
	uuidShape = fixed("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")

	kindShapes = map[Kind]shape{
		Integer:   {{digits.with(setOf("-")), false}, {digits, true}},
		Decimal:   {{digits.with(setOf("-")), false}, {digits.with(setOf(".")), true}},
		Date:      dateShape,
		Time:      {{digits.with(setOf("-")), false}, {digits.with(setOf(":.")), true}},
		DateTime:  append(fixed("9999-99-99T99:99:99"), atom{digits.with(setOf(".")), true}),
		Timestamp: append(fixed("9999-99-99T99:99:99"), atom{digits.with(setOf(".")), true}, atom{setOf("Z"), false}),
	}
)

func literal(s string) shape {
	out := make(shape, len(s))
	for i := range out {
		out[i].bytes = setOf(s[i : i+1])
	}
	return out
}

// fixed is literal, with 9 for any digit and x for any hexadecimal one.
func fixed(picture string) shape {
	out := literal(picture)
	for i, c := range []byte(picture) {
		switch c {
		case '9':
			out[i].bytes = digits
		case 'x':
			out[i].bytes = hexDigits
		}
	}
	return out
}

// matches is greedy, which is exact for values: no repeating atom shares a byte with the next.
func (s shape) matches(text []byte) bool {
	for _, a := range s {
		if !a.repeats {
			if len(text) == 0 || !a.bytes.has(text[0]) {
				return false
			}
			text = text[1:]
		}
		for a.repeats && len(text) > 0 && a.bytes.has(text[0]) {
			text = text[1:]
		}
	}
	return len(text) == 0
}

// meets reports whether some string has both shapes.
func (s shape) meets(o shape) bool {
	seen := map[[2]int]bool{}
	var from func(i, j int) bool
	from = func(i, j int) bool {
		if seen[[2]int{i, j}] {
			return false
		}
		seen[[2]int{i, j}] = true
		if i < len(s) && s[i].repeats && from(i+1, j) || j < len(o) && o[j].repeats && from(i, j+1) {
			return true
		}
		if i == len(s) || j == len(o) {
			return i == len(s) && j == len(o)
		}
		return s[i].bytes.meets(o[j].bytes) && from(s.after(i), o.after(j))
	}
	return from(0, 0)
}

// after is the atom that follows once atom i has taken a byte.
func (s shape) after(i int) int {
	if s[i].repeats {
		return i
	}
	return i + 1
}
