use std::collections::VecDeque;

/// The most orders in one reply.
const BATCH: usize = 1000;

/// Orders that wait for a node. Each stays until the node has counted it, so a lost reply loses
/// nothing and no order is carried out twice.
#[derive(Clone, Debug)]
pub struct Outbox<T> {
    waiting: VecDeque<T>,
    delivered: u64,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), delivered: 0 }
    }
}

impl<T: Clone> Outbox<T> {
    pub fn push(&mut self, order: T) {
        self.waiting.push_back(order);
    }

    /// The next orders for a node that has received `received` of them in all.
    pub fn after(&mut self, received: u64) -> Vec<T> {
        let done = received.saturating_sub(self.delivered).min(self.waiting.len() as u64);
        self.waiting.drain(..done as usize);
        self.delivered += done;
        self.waiting.iter().take(BATCH).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_repeat_until_they_are_counted() {
        let mut outbox = Outbox::default();
        outbox.push('a');
        assert_eq!(outbox.after(0), ['a']);
        outbox.push('b');
        assert_eq!(outbox.after(0), ['a', 'b']);
        assert_eq!(outbox.after(1), ['b']);
        assert_eq!(outbox.after(99), []);
    }
}
