package pubsubfake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// restCall serves one REST call on the resource at path.
type restCall func(ctx context.Context, path string, body []byte) (proto.Message, error)

func (s *Server) restHandler() http.Handler {
	publisher, subscriber := &publisherService{server: s}, &subscriberService{server: s}
	calls := map[string]restCall{
		"PUT topics":                           overREST(publisher.CreateTopic, "name"),
		"GET topics":                           overREST(publisher.GetTopic, "topic"),
		"DELETE topics":                        overREST(publisher.DeleteTopic, "topic"),
		"POST topics:publish":                  overREST(publisher.Publish, "topic"),
		"PUT subscriptions":                    overREST(subscriber.CreateSubscription, "name"),
		"GET subscriptions":                    overREST(subscriber.GetSubscription, "subscription"),
		"DELETE subscriptions":                 overREST(subscriber.DeleteSubscription, "subscription"),
		"POST subscriptions:pull":              overREST(subscriber.Pull, "subscription"),
		"POST subscriptions:acknowledge":       overREST(subscriber.Acknowledge, "subscription"),
		"POST subscriptions:modifyAckDeadline": overREST(subscriber.ModifyAckDeadline, "subscription"),
	}
	unknown := func(w http.ResponseWriter, r *http.Request) {
		reply(w, nil, status.Errorf(codes.NotFound, "the Pub/Sub fake does not serve %s %s", r.Method, r.URL.Path))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", unknown)
	mux.HandleFunc("/v1/projects/{project}/{collection}/{name}", func(w http.ResponseWriter, r *http.Request) {
		name, verb, _ := strings.Cut(r.PathValue("name"), ":")
		collection := r.PathValue("collection")
		call := calls[strings.TrimSuffix(r.Method+" "+collection+":"+verb, ":")]
		if call == nil {
			unknown(w, r)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if err != nil {
			reply(w, nil, invalid("cannot read the request: %v", err))
			return
		}
		response, err := call(r.Context(), "projects/"+r.PathValue("project")+"/"+collection+"/"+name, body)
		reply(w, response, err)
	})
	return mux
}

// overREST adapts a gRPC method whose request has the resource's path in pathField.
func overREST[Request, Response proto.Message](method func(context.Context, Request) (Response, error), pathField protoreflect.Name) restCall {
	return func(ctx context.Context, path string, body []byte) (proto.Message, error) {
		var zero Request
		request := zero.ProtoReflect().New()
		if len(bytes.TrimSpace(body)) > 0 {
			if err := protojson.Unmarshal(body, request.Interface()); err != nil {
				return nil, invalid("invalid JSON request (message data must be base64): %v", err)
			}
		}
		request.Set(request.Descriptor().Fields().ByName(pathField), protoreflect.ValueOfString(path))
		return method(ctx, request.Interface().(Request))
	}
}

var httpCodes = map[codes.Code]int{
	codes.InvalidArgument:   http.StatusBadRequest,
	codes.Unauthenticated:   http.StatusUnauthorized,
	codes.PermissionDenied:  http.StatusForbidden,
	codes.NotFound:          http.StatusNotFound,
	codes.AlreadyExists:     http.StatusConflict,
	codes.ResourceExhausted: http.StatusTooManyRequests,
	codes.Unavailable:       http.StatusServiceUnavailable,
}

func reply(w http.ResponseWriter, response proto.Message, err error) {
	w.Header().Set("Content-Type", "application/json")
	var body json.RawMessage
	if err == nil {
		body, err = protojson.Marshal(response)
	}
	if err == nil {
		_ = json.NewEncoder(w).Encode(body)
		return
	}
	failure := status.Convert(err)
	httpCode := cmp.Or(httpCodes[failure.Code()], http.StatusInternalServerError)
	w.WriteHeader(httpCode)
	_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]any{
		"code": httpCode, "message": failure.Message(), "status": code.Code(failure.Code()).String(),
	}})
}
