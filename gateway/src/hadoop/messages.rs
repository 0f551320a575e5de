//! The parts of Hadoop's protocol buffers that are used here. Other fields are skipped when read.

/// Declares messages, with each field as `TAG LABEL KIND name: Type`.
macro_rules! messages {
    ($($name:ident { $($tag:tt $label:ident $kind:ident $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($kind, $label, tag = $tag)] pub $field: $type,)*
        }
    )*};
}
pub(crate) use messages;

messages! {
    Block {
        1 required string pool: String,
        2 required uint64 id: u64,
        3 required uint64 generation: u64,
        4 optional uint64 length: Option<u64>,
    }
    Token {
        1 required bytes identifier: Vec<u8>,
        2 required bytes password: Vec<u8>,
        3 required string kind: String,
        4 required string service: String,
    }
    NodeId {
        1 required string ip: String,
        2 required string host: String,
        3 required string uuid: String,
        4 required uint32 data_port: u32,
        5 required uint32 info_port: u32,
        6 required uint32 ipc_port: u32,
    }
    Node {
        1 required message id: NodeId,
        8 optional string rack: Option<String>,
    }
    Located {
        1 required message block: Block,
        2 required uint64 offset: u64,
        3 repeated message nodes: Vec<Node>,
        4 required bool is_corrupt: bool,
        5 required message token: Token,
        6 repeated bool is_cached: Vec<bool>,
        7 repeated int32 storage_types: Vec<i32>,
        8 repeated string storage_ids: Vec<String>,
    }
    Blocks {
        1 required uint64 length: u64,
        2 repeated message blocks: Vec<Located>,
        3 required bool is_open: bool,
        4 optional message last: Option<Located>,
        5 required bool is_last_complete: bool,
    }
}
