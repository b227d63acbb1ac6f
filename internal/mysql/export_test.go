package mysql

// WalkByRow starts a walk that goes by the primary key where no index has the key's columns.
func WalkByRow() *Walk { return &Walk{byRow: true} }
