package meter

var sqlite = listing(1000, "", " ON CONFLICT DO NOTHING", " ON CONFLICT (limit_key) DO UPDATE SET "+assignments("excluded.{c}"))
