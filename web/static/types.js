// The JSON that the page is sent. Python's structs of the same names say what each field means.

/** @typedef {number | null} Amount Null if it is not known. */
/** @typedef {{code: string, message: string}} Notice */
/** @typedef {{delta: Amount, gamma: Amount, theta: Amount, vega: Amount}} Greeks */
/** @typedef {{option_type?: string | null, strike?: Amount, expiration?: string | null}} OptionTerms */
/** @typedef {OptionTerms & {symbol: string, account?: string | null}} Instrument */

/**
 * @typedef {object} Figures
 * @property {Amount} market_value
 * @property {Amount} weight_pct
 * @property {Amount} day_pl
 * @property {Amount} unrealized_pl
 * @property {Amount} unrealized_pl_pct
 * @property {Amount} price
 * @property {Greeks} [greeks]
 */

/** @typedef {{quantity: Amount, avg_price: Amount, account?: string, days_left?: number, iv_pct?: number}} Held */
/** @typedef {Figures & OptionTerms & Held} PositionRow */
/** @typedef {Figures & {symbol: string, quantity: Amount, rows: PositionRow[]}} Underlying */
/** @typedef {{kind: "underlying" | "others" | "cash", label: string, value: Amount, weight_pct: Amount}} Share */

/**
 * @typedef {object} Member
 * @property {string} name
 * @property {string} [mode]
 * @property {Amount} [balance]
 * @property {Amount} [equity]
 * @property {Amount} [day_pl]
 * @property {Notice} [error]
 */

/**
 * @typedef {object} OrderTerms
 * @property {string} trade_id
 * @property {string} side
 * @property {Amount} quantity
 * @property {Amount} price
 * @property {string | null} expires_at
 * @property {"planned" | "awaiting_approval" | "working"} [stage]
 * @property {string} [order_type]
 * @property {number} [limit_price]
 * @property {number} [stop_price]
 * @property {number} [net_limit_price]
 * @property {number} [amount]
 * @property {string} [time_in_force]
 * @property {boolean} [stop_triggered]
 */

/** @typedef {Instrument & OrderTerms} PendingTrade */
/** @typedef {{trade_id: string, side: string, quantity: number, price: number, executed_at: string}} Fill */
/** @typedef {Instrument & Fill & {realized_pl?: Amount}} Trade */
/** @typedef {{trades: Trade[], next_offset: number | null, warnings: Notice[]}} TradesPage */

/**
 * @typedef {object} Overview
 * @property {string} name
 * @property {"paper" | "live" | "mixed"} mode
 * @property {boolean} has_database
 * @property {string | null} dated
 * @property {number} age_ms
 * @property {number} fresh_for_ms
 * @property {boolean} verified
 * @property {string} holdings_version
 * @property {Amount} equity
 * @property {Amount} day_pl
 * @property {Amount} day_pl_pct
 * @property {Amount} total_pl
 * @property {Amount} unrealized_pl
 * @property {Amount} cash
 * @property {Amount} buying_power
 * @property {Notice[]} warnings
 * @property {Member[]} accounts
 * @property {Underlying[]} underlyings
 * @property {Share[]} allocation
 * @property {PendingTrade[][]} orders
 * @property {[string | null, string][]} short_sales
 * @property {number} omitted_orders
 * @property {Trade[]} recent_trades
 */

/**
 * @typedef {object} Performance
 * @property {Amount} pl
 * @property {Amount} return_pct
 * @property {Amount} net_deposits
 * @property {Amount} realized_pl
 * @property {Amount} max_drawdown_pct
 * @property {{symbol: string, return_pct: Amount} | null} benchmark
 * @property {Notice[]} warnings
 */

/** @typedef {{time: string, equity: number, deposited: Amount, benchmark: Amount}} CurvePoint */
/** @typedef {{performance: Performance, points: CurvePoint[]}} EquityCurve */

/**
 * @typedef {object} Alert
 * @property {string} alert_id
 * @property {"armed" | "fired"} status
 * @property {string} metric
 * @property {string | null} symbol
 * @property {string} direction
 * @property {number} threshold
 * @property {string | null} note
 * @property {string | null} fired_at
 * @property {Amount} value
 * @property {string} [account]
 */

/** @typedef {{alerts: Alert[], warnings: Notice[]}} AlertList */
/** @typedef {{equity: Amount, pl: Amount, positions: (Instrument & {pl: Amount})[], warnings: Notice[]}} WhatIf */
/** @typedef {{points: {price_change_pct: number, pl: Amount}[]}} ProfitCurve */

/**
 * @typedef {object} WaitingOrder
 * @property {string} account
 * @property {string} trade_id
 * @property {string} mode
 * @property {string} text
 * @property {Amount} dollars
 * @property {boolean} reduces
 * @property {boolean} is_approved
 * @property {string} asked_at
 * @property {string} lapses_at
 */

/** @typedef {{account: string, rules: string, halt: string | null, halted_since: string | null}} AccountControls */
/** @typedef {{time: string, account_id: string | null, action: string, by: string, text: string}} AuditLine */
/** @typedef {{lines: (AuditLine & {trade_id: string | null})[], next_offset: number | null}} AuditPage */

/**
 * @typedef {object} ControlsState
 * @property {WaitingOrder[]} waiting
 * @property {AccountControls[]} accounts
 * @property {string[]} unread
 * @property {string | null} halt_of_all
 * @property {AuditPage} audit
 */

/** @typedef {Record<string, string | number>} Given A question's arguments. */

export {};
