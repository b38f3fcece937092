package connect_test

import (
	"reflect"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestEmptyDataIsNotNull(t *testing.T) {
	for _, test := range []struct {
		data connect.Data
		want any
	}{
		{connect.Data{}, nil},
		{connect.Bytes(nil), nil},
		{connect.Bytes([]byte{}), []byte{}},
		{connect.Text(""), ""},
		{connect.Text("é"), "é"},
		{connect.Data{Raw: []byte("a")}, []byte("a")},
		{connect.Data{Raw: []byte("a"), Value: false}, false},
	} {
		if got := test.data.Boxed(); !reflect.DeepEqual(got, test.want) || test.data.IsNull() != (test.want == nil) {
			t.Errorf("%+v holds %#v, want %#v", test.data, got, test.want)
		}
	}
}

func TestOnlyWrittenAndSkippedAreDone(t *testing.T) {
	got := map[string]bool{}
	for _, r := range []connect.Result{connect.Outcome{}.Result, connect.Unknown, connect.Written, connect.Skipped} {
		got[r.String()] = r.Done()
	}
	if want := map[string]bool{"Unsent": false, "Unknown": false, "Written": true, "Skipped": true}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
