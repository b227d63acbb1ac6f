package models

// Settled is the answer to deleting, keeping or reopening keys in doubt.
type Settled struct {
	Keys       int      `json:"keys"`
	Left       int      `json:"left" doc:"The model's keys that are still in doubt"`
	Unmatched  []string `json:"unmatched,omitempty" doc:"The first keys and patterns of the request that selected nothing"`
	Unrecorded int      `json:"unrecorded,omitempty" doc:"Kept keys past the limit of those that are remembered; the next sweep lists them again"`
}

// DoubtSelector picks some of a model's keys in doubt.
type DoubtSelector struct {
	All      bool     `json:"all,omitempty" doc:"Every key, in place of keys and patterns"`
	Keys     []string `json:"keys,omitempty" maxItems:"1000"`
	Patterns []string `json:"patterns,omitempty" maxItems:"100" doc:"Each with one {*}, for any text"`
}
