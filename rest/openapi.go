package rest

import _ "embed" // for the description

// openAPI describes the routes. A test holds it to them, and to real replies.
//
//go:embed openapi.json
var openAPI []byte

func describeAPI(*call) (reply, error) { return found(staticFile{"openapi.json", openAPI}, nil) }
