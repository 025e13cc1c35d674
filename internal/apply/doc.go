// Package apply runs several writes in one transaction: one caller's list, or the calls of many callers.
//
// Either way the transaction is a [round], in three steps.
//
//  1. It locks the rows that the calls name, and reads the columns that their guards test into a
//     [book]. A list waits for its rows in one global order. A group waits for at most one row,
//     before it has any other, and passes over the rest if they are held.
//  2. It judges each call against the book, as the calls before it have left that, and sends the
//     writes of those that pass in a few statements. This is only for tables on which the catalog
//     shows that nothing else happens, and for guards whose result is beyond doubt.
//  3. The other calls are the tail. They follow one after another, with their own statements,
//     and the server judges them.
//
// The results are therefore those of the judged calls in their order, and then of the tail. The shortcuts
// assume that the server rejects nothing. If it does, the round is rolled back and played again with fewer of
// them, down to each call in a savepoint, by package write, which is what defines the result.
package apply
