package convert

import "github.com/penstock-connect/penstock/runtime/internal/model"

// These methods let validation try the built-in classes on sample records.

func (byteArray) Traits() model.Traits        { return model.Traits{} }
func (passThrough) Traits() model.Traits      { return model.Traits{} }
func (*fixedWidth) Traits() model.Traits      { return model.Traits{} }
func (*jsonConverter) Traits() model.Traits   { return model.Traits{} }
func (*simpleHeader) Traits() model.Traits    { return model.Traits{} }
func (*stringConverter) Traits() model.Traits { return model.Traits{} }

// KeepsBytes marks the converters that write bytes as they are, so that a source's
// batches need not be decoded for them.

func (byteArray) KeepsBytes()   {}
func (passThrough) KeepsBytes() {}
