//! Reads the lines of a small ledger format.

/// The currency of an amount such as `EUR12`.
pub fn currency(amount: &str) -> Option<&str> {
    if amount.len() < 3 {
        return None;
    }
    Some(&amount[..3])
}

/// The year of a date such as `2031-04-09`.
pub fn year(date: &str) -> Option<&str> {
    date.get(..4)
}

/// The size of a record's body. Its first byte is the size of the whole, with the four bytes of the header.
pub fn body_size(record: &[u8]) -> Option<u8> {
    let whole = *record.first()?;
    Some(whole - 4)
}

/// The size of a note's text. Its first byte is the size of the whole, with the two bytes of the header.
pub fn note_size(note: &[u8]) -> Option<u8> {
    note.first()?.checked_sub(2)
}

/// The name of a column.
///
/// # Panics
///
/// If the format has no such column.
pub fn column(number: usize) -> &'static str {
    ["date", "account", "amount"][number - 1]
}
