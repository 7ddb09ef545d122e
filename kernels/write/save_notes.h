// A part's notes, which a pipeline's steps find among their iterator's
// resources.
#ifndef TFSNAP_KERNELS_WRITE_SAVE_NOTES_H_
#define TFSNAP_KERNELS_WRITE_SAVE_NOTES_H_

#include "core/write/part_notes.h"
#include "kernels/common/dataset_support.h"

namespace tfsnap {

class SaveNotes : public PartNotes, public tensorflow::ResourceBase {
 public:
  // The result lives as long as `resources`.
  static SaveNotes* CreateIn(tensorflow::ResourceMgr* resources);
  // Null outside a save.
  static SaveNotes* Of(IteratorContext* ctx);

  bool IsInputsFault(const absl::Status& error) const override;
  std::string DebugString() const override { return "SaveNotes"; }
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_SAVE_NOTES_H_
