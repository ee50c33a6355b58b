#include "output/arrow.h"

#include <array>
#include <cerrno>
#include <deque>
#include <new>
#include <utility>

#include "base/wire.h"

namespace stepwatch {
namespace {

using SharedColumns = std::shared_ptr<const ColumnarTable>;

/// What an ArrowSchema or an ArrowArray points to. A consumer may move a child away and release the
/// parent, so each node owns its part by itself.
template <class Node>
struct NodeData {
  std::string name;
  std::string metadata;
  SharedColumns table;
  std::vector<const void*> buffers;
  std::deque<Node> children;
  std::vector<Node*> child_pointers;

  NodeData() = default;
  NodeData(const NodeData&) = delete;
  NodeData& operator=(const NodeData&) = delete;
  ~NodeData() {
    for (Node& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  void add_child(Node child) { child_pointers.push_back(&children.emplace_back(child)); }
};

template <class Node>
Node with_data(Node node, std::unique_ptr<NodeData<Node>> data) {
  node.n_children = std::ssize(data->child_pointers);
  node.children = data->child_pointers.data();
  node.private_data = data.release();
  node.release = [](Node* self) {
    delete static_cast<NodeData<Node>*>(self->private_data);
    self->release = nullptr;
  };
  return node;
}

ArrowSchema field_of(const Column& column) {
  // 64-bit integers, doubles, and texts and lists with 64-bit offsets.
  constexpr std::array kFormats = {"l", "g", "U", "+L", "b"};
  auto data = std::make_unique<NodeData<ArrowSchema>>();
  data->name = column.flat_name();
  // Arrow's metadata is a count, and each key and value after its length, all in 32 bits.
  std::map<std::string, std::string> metadata;
  if (!column.doc.empty()) metadata.emplace("doc", column.doc);
  if (column.unit != Unit::kNone) metadata.emplace("unit", symbol_of(column.unit));
  data->metadata = wire::encode(metadata);
  if (column.type == ColumnType::kIdList) data->add_child(field_of({.name = "item"}));
  const ArrowSchema field = {.format = kFormats.at(static_cast<std::size_t>(column.type)),
                             .name = data->name.c_str(),
                             .metadata = metadata.empty() ? nullptr : data->metadata.data(),
                             .flags = kArrowNullable};
  return with_data(field, std::move(data));
}

ArrowSchema schema_of(const ColumnarTable& table) {
  auto data = std::make_unique<NodeData<ArrowSchema>>();
  for (const ColumnBuffers& one : table.columns) data->add_child(field_of(one.column));
  return with_data({.format = "+s", .name = ""}, std::move(data));
}

std::unique_ptr<NodeData<ArrowArray>> array_data(SharedColumns table,
                                                 std::vector<const void*> buffers) {
  auto data = std::make_unique<NodeData<ArrowArray>>();
  data->table = std::move(table);
  data->buffers = std::move(buffers);
  return data;
}

ArrowArray array_of(std::int64_t length, std::int64_t null_count,
                    std::unique_ptr<NodeData<ArrowArray>> data) {
  const ArrowArray array = {.length = length,
                            .null_count = null_count,
                            .n_buffers = std::ssize(data->buffers),
                            .buffers = data->buffers.data()};
  return with_data(array, std::move(data));
}

ArrowArray array_of(const SharedColumns& table, const ColumnBuffers& column) {
  auto data = array_data(table, {column.validity.data()});
  std::vector<const void*>& buffers = data->buffers;
  switch (column.column.type) {
    case ColumnType::kInteger: buffers.push_back(column.integers.data()); break;
    case ColumnType::kReal: buffers.push_back(column.reals.data()); break;
    case ColumnType::kBoolean: buffers.push_back(column.bits.data()); break;
    case ColumnType::kText:
      buffers.insert(buffers.end(), {column.offsets.data(), column.text.data()});
      break;
    case ColumnType::kIdList:
      buffers.push_back(column.offsets.data());
      data->add_child(array_of(std::ssize(column.integers), 0,
                               array_data(table, {nullptr, column.integers.data()})));
      break;
  }
  return array_of(table->row_count, column.null_count, std::move(data));
}

ArrowArray batch_of(const SharedColumns& table) {
  auto data = array_data(table, {nullptr});
  for (const ColumnBuffers& column : table->columns) data->add_child(array_of(table, column));
  return array_of(table->row_count, 0, std::move(data));
}

struct StreamData {
  SharedColumns table;
  bool is_consumed = false;
};

/// No exception may cross the C interface.
int answer(ArrowArrayStream* stream, auto give) {
  try {
    give(*static_cast<StreamData*>(stream->private_data));
    return 0;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

}  // namespace

ArrowArrayStream export_stream(std::shared_ptr<const ColumnarTable> table) {
  const auto get_schema = [](ArrowArrayStream* self, ArrowSchema* out) {
    return answer(self, [&](const StreamData& data) { *out = schema_of(*data.table); });
  };
  const auto get_next = [](ArrowArrayStream* self, ArrowArray* out) {
    return answer(self, [&](StreamData& data) {
      *out = std::exchange(data.is_consumed, true) ? ArrowArray() : batch_of(data.table);
    });
  };
  const auto release = [](ArrowArrayStream* self) {
    delete static_cast<StreamData*>(self->private_data);
    self->release = nullptr;
  };
  return {get_schema, get_next, [](ArrowArrayStream*) -> const char* { return nullptr; }, release,
          new StreamData{std::move(table)}};
}

}  // namespace stepwatch
