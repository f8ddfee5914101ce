# For the hidden setups of the manual's examples; see regenerate.py.

# use NAME [FILE]: copy a store that several pages read, to hessflow.db or FILE.
# The function store_NAME makes it, once.
use() {
    if [ ! -f "$CACHE/$1.db" ]; then
        mkdir -p "$CACHE" "$HOME/$1"
        (cd "$HOME/$1" && "store_$1" && mv hessflow.db "$CACHE/$1.db")
    fi
    cp "$CACHE/$1.db" "${2:-hessflow.db}"
}

co_steps() {
    cat > co.txt <<END
temperature = 600
pressure CO = 0.01
pressure O2 = 0.2
pressure CO2 = 0.01

O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
END
}

store_co() {
    co_steps
    hessflow study co.txt --slab 'Pt(111) 2x2x3' -p sevennet:7net-0
}

# first_id [FILTER...]: the id of the first result that `hessflow list` finds.
first_id() {
    hessflow list --json "$@" | python -c 'import json, sys; print(json.load(sys.stdin)[0]["id"])'
}
